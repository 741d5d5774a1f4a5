package dlock;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The methods of a lock that have Redisson's names. */
class RedissonMethodsTest extends StandInToo {
  @Test
  void aLeaseThatIsGivenEndsTheHoldAndMinusOneIsRenewed() throws Exception {
    DistributedLock renewed = dlock.request(other).lease(Duration.ofSeconds(3)).asLock();
    assertTrue(renewed.tryLock(30, -1, SECONDS));
    DistributedLock lock = dlock.getLock(key);
    lock.lock(3, SECONDS);
    awaitFree(key);
    assertThrows(LockLostException.class, lock::unlock);
    renewed.unlock();
  }

  @Test
  void othersSeeTheLockAndItsTime() throws Exception {
    DistributedLock lock = dlock.getLock(key);
    assertFalse(lock.isLocked());
    assertEquals(-2, lock.remainTimeToLive());
    assertTrue(lock.tryLock(1, 10, MINUTES));
    try (Dlock stranger = connect()) {
      DistributedLock both = stranger.getMultiLock(other, key);
      assertFalse(both.tryLock(50, 60_000, MILLISECONDS));
      assertTrue(both.isLocked());
      assertEquals(9, MILLISECONDS.toMinutes(both.remainTimeToLive() - 1));
      assertFalse(stranger.getReadWriteLock(key).readLock().isLocked());
    }
    lock.unlock();
    assertFalse(lock.isLocked());
  }

  @Test
  void forceUnlockTellsTheHolderAndLetsNobodyInBesideIt() throws Exception {
    DistributedLock lock = dlock.getLock(key);
    assertFalse(lock.forceUnlock());
    Hold stuck = block(key);
    assertTrue(lock.forceUnlock());
    stuck.onLost().toCompletableFuture().get();
    assertFalse(lock.tryLock());
    assertThrows(LockLostException.class, stuck::close);
    assertTrue(lock.tryLock());
    lock.unlock();
  }

  @Test
  void forceUnlockReachesEveryReader() throws Exception {
    LockRequest request = dlock.request(key).shared();
    List<Hold> readers = Stream.generate(request::tryAcquire).limit(3).map(it -> it.get()).toList();
    assertFalse(dlock.getLock(key).forceUnlock());
    assertTrue(request.asLock().forceUnlock());
    for (Hold reader : readers) {
      reader.onLost().toCompletableFuture().get();
    }
  }
}
