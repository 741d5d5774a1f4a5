package dlock;

import static dlock.Server.LONG;
import static dlock.Server.await;
import static dlock.Server.awaitFree;
import static dlock.Server.awaitWaiters;
import static dlock.Server.info;
import static dlock.Server.poolOf;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class AsyncTest extends ClientTest {
  @Test
  void aCancelledFutureLeavesNothing() {
    for (int round = 0; round < 50; round++) {
      Hold blocker = block(key);
      CompletableFuture<Hold> waiter = dlock.request(key).lease(LONG).acquireAsync(LONG);
      awaitWaiters(key, 1);
      // In the odd rounds the cancellation races with the grant.
      if (round % 2 == 0) {
        assertTrue(waiter.cancel(false));
        awaitWaiters(key, 0);
      }
      blocker.close();
      if (!waiter.cancel(false)) {
        waiter.join().close();
      }
      awaitFree(key);
    }
  }

  @Test
  void blockedCallbacksStallNeitherRenewalNorOtherCallbacks() throws Exception {
    int count = 8;
    CountDownLatch blocked = new CountDownLatch(count);
    CompletableFuture<Void> gate = new CompletableFuture<>();
    Hold blocker = block(key);
    for (int i = 0; i < count; i++) {
      dlock
          .request(key)
          .shared()
          .acquireAsync(LONG)
          .thenRun(
              () -> {
                blocked.countDown();
                gate.join();
              });
    }
    try {
      blocker.close();
      blocked.await();
      Hold hold = dlock.request(other).lease(Duration.ofSeconds(3)).acquire();
      long end = System.nanoTime() + hold.timeLeft().plusMillis(500).toNanos();
      await("a renewal", () -> System.nanoTime() + hold.timeLeft().toNanos() - end > 0);
      jedis.del(other);
      hold.onLost().toCompletableFuture().get();
    } finally {
      gate.complete(null);
    }
  }

  @Test
  void tenThousandWaitsTakeAFewThreadsAndConnections() {
    int count = 10_000;
    Hold blocker = block(key);
    int threads = Thread.activeCount();
    LockRequest request = dlock.request(key).shared().lease(LONG);
    List<CompletableFuture<Hold>> waits =
        IntStream.range(0, count).mapToObj(i -> request.acquireAsync(LONG)).toList();
    awaitWaiters(key, count);
    assertTrue(poolOf(jedis).getNumActive() <= 4);
    blocker.close();
    waits.forEach(CompletableFuture::join);
    assertEquals((long) count, info(key, "holder_count"));
    assertTrue(Thread.activeCount() <= threads + 12, Thread.activeCount() + " threads");
    jedis.del(key);
  }
}
