package dlock;

import static dlock.Server.LONG;
import static dlock.Server.await;
import static java.util.concurrent.TimeUnit.DAYS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

class DistributedLockTest extends StandInToo {
  @Test
  void isReentrantAcrossObjects() throws Exception {
    DistributedLock first = dlock.getLock(key);
    DistributedLock second = dlock.getLock(key);
    first.lock();
    assertTrue(second.tryLock());
    assertEquals(2, first.getHoldCount());
    assertSame(first.hold(), second.hold());
    first.unlock();
    assertEquals("exclusive", mode(key));
    second.unlock();
    assertNull(mode(key));
    assertFalse(first.isHeldByCurrentThread());
    assertThrows(IllegalMonitorStateException.class, first::unlock);
  }

  @Test
  void belongsToOneThread() throws Exception {
    DistributedLock lock = dlock.getLock(key);
    lock.lock();
    background(
            () -> {
              assertFalse(lock.tryLock());
              assertFalse(lock.tryLock(50, MILLISECONDS));
              assertFalse(lock.tryLock(Long.MIN_VALUE, DAYS));
              assertFalse(lock.isHeldByCurrentThread());
              assertThrows(IllegalMonitorStateException.class, lock::hold);
              return assertThrows(IllegalMonitorStateException.class, lock::unlock);
            })
        .get();
    assertTrue(lock.isHeldByCurrentThread());
    var waiter = background(() -> lock.tryLock(Long.MAX_VALUE, DAYS));
    awaitWaiters(key, 1);
    lock.unlock();
    assertTrue(waiter.get());
  }

  @Test
  void lockKeepsItsPlaceAndTheInterrupt() throws Exception {
    Hold blocker = block(key);
    DistributedLock lock = dlock.getLock(key);
    var first =
        background(
            () -> {
              lock.lock();
              lock.unlock();
              return Thread.interrupted();
            });
    awaitWaiters(key, 1);
    // It never releases, so the first waiter ends only if it stays ahead.
    var second = dlock.request(key).acquireAsync(LONG);
    awaitWaiters(key, 2);
    first.thread.interrupt();
    blocker.close();
    assertTrue(first.get());
    second.get().close();
  }

  @Test
  void anInterruptEndsAnInterruptibleWait() throws Exception {
    DistributedLock lock = dlock.getLock(key);
    Thread.currentThread().interrupt();
    assertThrows(InterruptedException.class, lock::lockInterruptibly);
    assertFalse(Thread.interrupted());

    block(key);
    var waiter =
        background(
            () -> {
              assertThrows(InterruptedException.class, lock::lockInterruptibly);
              return lock.getHoldCount();
            });
    awaitWaiters(key, 1);
    waiter.thread.interrupt();
    assertEquals(0, waiter.get());
    awaitWaiters(key, 0);
  }

  @Test
  void aLossIsThrownAndTheThreadCanLockAgain() throws Exception {
    DistributedLock lock = dlock.request(key).lease(Duration.ofSeconds(3)).asLock();
    lock.lock();
    lock.lock();
    delete(key);
    lock.hold().onLost().toCompletableFuture().get();
    assertThrows(LockLostException.class, lock::lock);
    assertFalse(lock.isHeldByCurrentThread());
    lock.unlock();
    assertThrows(LockLostException.class, lock::unlock);
    assertTrue(lock.tryLock());
    assertEquals(1, lock.getHoldCount());
  }

  @Test
  void aThreadThatSkipsTheUnlockAfterALossCanLockAgain() throws Exception {
    DistributedLock lock = dlock.getLock(key);
    lock.lock();
    delete(key);
    lock.hold().onLost().toCompletableFuture().get();
    assertFalse(lock.isHeldByCurrentThread());
    lock.lock();
    assertEquals(1, lock.getHoldCount());
    lock.unlock();
    assertNull(mode(key));
  }

  @Test
  void aLeaseThatIsLeftToRunOutLeavesNothingBehind() throws Exception {
    DistributedLock again = briefLock(key);
    again.lock();
    DistributedLock forgotten = briefLock(other);
    forgotten.lock();
    WeakReference<Hold> hold = new WeakReference<>(forgotten.hold());
    awaitFree(key);
    awaitFree(other);
    assertTrue(again.tryLock());
    for (int i = 0; i < 100; i++) {
      briefLock(key + i).lock();
    }
    await(
        "the hold to be collected",
        () -> {
          System.gc();
          return hold.refersTo(null);
        });
  }

  private DistributedLock briefLock(String key) {
    return dlock.request(key).lease(Duration.ofSeconds(1)).renewInBackground(false).asLock();
  }

  @Test
  void reentryLengthensTheLease() {
    for (boolean renews : new boolean[] {false, true}) {
      LockRequest request = dlock.request(key).renewInBackground(renews);
      DistributedLock lock = request.asLock();
      lock.lock();
      request.lease(LONG).asLock().lock();
      assertTrue(lock.hold().timeLeft().toMinutes() > 5);
      lock.unlock();
      lock.unlock();
      assertNull(mode(key));
    }
  }

  @Test
  void aMultiLockTakesOnlyTheKeysThatTheThreadLacks() {
    DistributedLock one = dlock.getLock(key);
    DistributedLock both = dlock.getMultiLock(key, other, key);
    one.lock();
    assertThrows(IllegalMonitorStateException.class, both::unlock);
    both.lock();
    assertEquals(List.of(other), both.hold().keys());
    both.unlock();
    assertNull(mode(other));
    assertEquals("exclusive", mode(key));
    one.unlock();

    both.lock();
    one.lock();
    both.unlock();
    assertEquals("exclusive", mode(key));
    one.unlock();
    assertNull(mode(key));
    assertNull(mode(other));
  }

  @Test
  void aWriterDowngradesWithNoGap() throws Exception {
    DistributedReadWriteLock lock = dlock.getReadWriteLock(key);
    lock.writeLock().lock();
    long token = lock.writeLock().hold().token();
    var reader = dlock.request(key).shared().acquireAsync(LONG);
    awaitWaiters(key, 1);
    lock.readLock().lock();
    assertEquals("exclusive", mode(key));
    lock.writeLock().unlock();
    reader.get().close();
    assertEquals("shared", mode(key));
    assertEquals(token, lock.readLock().hold().token());
    assertFalse(lock.writeLock().tryLock());
    lock.readLock().unlock();
    assertNull(mode(key));
  }

  @Test
  void aReaderReentersPastAWaitingWriterButCannotUpgrade() throws Exception {
    DistributedReadWriteLock lock = dlock.getReadWriteLock(key);
    lock.readLock().lock();
    var writer = dlock.request(key).acquireAsync(LONG);
    awaitWaiters(key, 1);
    assertTrue(lock.readLock().tryLock());
    assertThrows(DeadlockException.class, lock.writeLock()::lock);
    assertThrows(IllegalMonitorStateException.class, lock.writeLock()::unlock);
    lock.readLock().unlock();
    lock.readLock().unlock();
    writer.get().close();
  }

  @Test
  void locksInOppositeOrderAreADeadlock() throws Exception {
    dlock.getLock(key).lock();
    var rival =
        background(
            () -> {
              dlock.getLock(other).lock();
              return dlock.getLock(key).tryLock(1, DAYS);
            });
    awaitWaiters(key, 1);
    assertThrows(DeadlockException.class, dlock.getLock(other)::lock);
    dlock.getLock(key).unlock();
    assertTrue(rival.get());
  }
}
