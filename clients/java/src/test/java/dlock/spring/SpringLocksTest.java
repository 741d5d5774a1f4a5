package dlock.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.DistributedLock;
import dlock.Dlock;
import dlock.Hold;
import dlock.Server;
import dlock.jedis.JedisLocks;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.integration.leader.Context;
import org.springframework.integration.leader.DefaultCandidate;
import org.springframework.integration.support.leader.LockRegistryLeaderInitiator;
import org.springframework.integration.support.locks.LockRegistry;
import redis.clients.jedis.UnifiedJedis;

@Timeout(60)
class SpringLocksTest {
  private final UnifiedJedis redis = Server.pooledJedis();
  private final Dlock dlock = JedisLocks.create(redis);
  private final String prefix = UUID.randomUUID().toString();
  private final LockRegistry<DistributedLock> registry = SpringLocks.registry(dlock, prefix);

  @AfterEach
  void disconnect() {
    dlock.close();
    redis.close();
  }

  @Test
  void aLockThatIsObtainedAgainIsTheSameLock() {
    registry.obtain("a").lock();
    assertTrue(registry.obtain("a").tryLock());
    assertFalse(CompletableFuture.supplyAsync(() -> registry.obtain("a").tryLock()).join());

    registry.obtain("a").unlock();
    assertTrue(redis.exists(prefix + ":a"));
    registry.obtain("a").unlock();
    assertFalse(redis.exists(prefix + ":a"));
  }

  @Test
  void executeLockedHoldsTheLockOnlyForTheCall() throws InterruptedException {
    assertTrue(registry.executeLocked("a", () -> redis.exists(prefix + ":a")));
    assertFalse(redis.exists(prefix + ":a"));
  }

  @Test
  void executeLockedTimesOutOnABusyLock() {
    Hold other = dlock.request(prefix + ":a").acquireAsync(Duration.ZERO).join();
    assertThrows(
        TimeoutException.class, () -> registry.executeLocked("a", Duration.ofMillis(50), () -> 1));
    other.close();
  }

  @Test
  void theLeaseIsTheRegistrys() {
    DistributedLock lock = SpringLocks.registry(dlock, prefix, Duration.ofHours(1)).obtain("a");
    lock.lock();
    assertEquals(59, lock.hold().timeLeft().toMinutes());
    lock.unlock();
  }

  @Test
  void aNameMustBeAString() {
    assertThrows(IllegalArgumentException.class, () -> registry.obtain(new Object()));
  }

  @Test
  void aLeaderStepsDownWhenItsLockIsLostAndLeadsAgainWhenItIsFree() throws Exception {
    String key = prefix + ":leader";
    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    var candidate =
        new DefaultCandidate("one", "leader") {
          @Override
          public void onGranted(Context context) {
            events.add("granted");
          }

          @Override
          public void onRevoked(Context context) {
            events.add("revoked");
          }
        };
    var election =
        new LockRegistryLeaderInitiator(
            SpringLocks.registry(dlock, prefix, Duration.ofSeconds(3)), candidate);
    election.start();
    try {
      assertEquals("granted", events.take());
      var rival = dlock.request(key).acquireAsync(Duration.ofSeconds(30));
      redis.del(key);
      assertEquals("revoked", events.take());
      rival.join().close();
      assertEquals("granted", events.take());
      assertTrue(redis.exists(key));
    } finally {
      election.stop();
    }
    dlock.request(key).acquire().close();
  }
}
