package dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** What closing a client leaves on the server. */
class CloseTest extends ClientTest {
  @Test
  void itEndsWaitsAndLeavesHoldsToTheirLeases() throws Exception {
    Hold hold = block(key);
    var waiter = background(() -> dlock.request(key).acquire());
    awaitWaiters(key, 1);
    dlock.close();
    var ended = assertThrows(ExecutionException.class, waiter::get);
    assertInstanceOf(IllegalStateException.class, ended.getCause());
    hold.onLost().toCompletableFuture().get();
    assertThrows(LockLostException.class, hold::close);
    assertThrows(IllegalStateException.class, dlock.request(other)::tryAcquire);
    await("the pool's connections", () -> jedis.getPool().getNumActive() == 0);
    assertEquals("exclusive", mode(key));
    awaitWaiters(key, 0);
    assertFalse(jedis.exists(other));
  }

  @Test
  void nothingIsSentAfterwards() {
    int count = 2_000;
    LockRequest request = dlock.request(key).shared().lease(LONG);
    List<Hold> holds =
        IntStream.range(0, count).mapToObj(i -> request.acquireAsync(LONG).join()).toList();
    dlock.close();
    holds.forEach(hold -> assertThrows(LockLostException.class, hold::close));
    await("the pool's connections", () -> jedis.getPool().getNumActive() == 0);
    assertEquals((long) count, info(key, "holder_count"));
    jedis.del(key);
  }

  @Test
  void anAcquireOnItsWayLeavesNoPlace() {
    block(key);
    Random random = new Random(1);
    for (int round = 0; round < 100; round++) {
      try (Dlock brief = connect()) {
        // The first wait subscribes, so that the others are sent at once.
        brief.request(key).acquireAsync(LONG);
        awaitWaiters(key, 1);
        for (int wait = 0; wait < 5; wait++) {
          brief.request(key).acquireAsync(LONG);
          LockSupport.parkNanos(random.nextInt(50_000));
        }
      }
      awaitWaiters(key, 0);
    }
  }
}
