package dlock;

import static dlock.Server.LONG;
import static dlock.Server.await;
import static dlock.Server.awaitWaiters;
import static dlock.Server.call;
import static dlock.Server.mode;
import static dlock.Server.poolOf;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.Random;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

/** What closing a client leaves on the server. */
class CloseTest extends ClientTest {
  @Test
  void itEndsWaitsAndLeavesEachHoldToItsHolder() throws Exception {
    Hold hold = block(key);
    var waiter = background(() -> dlock.request(key).acquire());
    awaitWaiters(key, 1);
    dlock.close();
    var ended = assertThrows(ExecutionException.class, waiter::get);
    assertInstanceOf(IllegalStateException.class, ended.getCause());
    hold.onLost().toCompletableFuture().get();
    assertThrows(IllegalStateException.class, dlock.request(other)::tryAcquire);
    assertFalse(jedis.exists(other));
    awaitWaiters(key, 0);
    assertEquals("exclusive", mode(key));

    assertThrows(LockLostException.class, hold::close);
    assertNull(mode(key));
  }

  @Test
  void noThreadAndNoConnectionIsLeft() throws Exception {
    Set<Thread> threadsBefore = Thread.getAllStackTraces().keySet();
    long newestBefore = (Long) call("CLIENT", "ID");
    Hold hold = block(key);
    dlock.request(key).acquireAsync(LONG);
    awaitWaiters(key, 1);
    dlock.close();
    assertThrows(LockLostException.class, hold::close);
    await(
        "the threads to end",
        () ->
            Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().startsWith("dlock-"))
                .allMatch(threadsBefore::contains));
    assertEquals(0, poolOf(jedis).getNumActive());
    poolOf(jedis).clear();
    await(
        "the connections to end",
        () ->
            ((String) call("CLIENT", "LIST"))
                .lines()
                .filter(line -> line.contains(" cmd=dlock."))
                .allMatch(line -> Long.parseLong(line.split("[= ]")[1]) < newestBefore));
  }

  @Test
  void anAcquireOnItsWayLeavesNoPlace() {
    block(key);
    Random random = new Random(1);
    for (int round = 0; round < 20; round++) {
      try (Dlock brief = connect()) {
        // The first wait connects, so that the others are sent at once.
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
