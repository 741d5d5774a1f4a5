package dlock;

import static dlock.Server.LONG;
import static dlock.Server.await;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import org.junit.jupiter.api.Test;

class HoldTest extends StandInToo {
  private static final Duration BRIEF = Duration.ofMillis(100);

  @Test
  void onlyTheFirstCloseCounts() throws Exception {
    Hold hold = dlock.request(key).acquire();
    delete(key);
    assertThrows(LockLostException.class, hold::close);
    hold.close();
    assertEquals(Duration.ZERO, hold.timeLeft());
    assertThrows(IllegalStateException.class, () -> hold.renew(LONG));
  }

  @Test
  void withNoRenewalItLastsAsLongAsItIsTold() throws Exception {
    Duration lease = Duration.ofSeconds(2);
    Hold renewed = dlock.request(other).lease(lease).renewInBackground(false).acquire();
    assertTrue(renewed.renew(LONG).compareTo(LONG.dividedBy(2)) > 0);
    Hold left = dlock.request(key).lease(lease).renewInBackground(false).acquire();
    left.onLost().toCompletableFuture().get();
    await("the lease to end", () -> mode(key) == null);
    renewed.close();
  }

  @Test
  void aDowngradeCoversEveryKey() throws Exception {
    try (Hold hold = dlock.request(key, other).acquire()) {
      hold.downgrade();
      assertEquals(List.of("shared", "shared"), List.of(mode(key), mode(other)));
    }
    assertNull(mode(other));
  }

  @Test
  void aHoldThatSomebodyElseMayReleaseIsNoDeadlock() throws Exception {
    LockRequest request = dlock.request(key);
    Hold own = request.acquire();
    assertThrows(DeadlockException.class, () -> request.acquire(BRIEF));
    var async = assertThrows(ExecutionException.class, request.acquireAsync(BRIEF)::get);
    assertInstanceOf(LockBusyException.class, async.getCause());
    own.detach();
    assertThrows(LockBusyException.class, () -> request.acquire(BRIEF));
    Hold resumed = request.resume(own.owner(), own.token());
    assertThrows(LockBusyException.class, () -> request.acquire(BRIEF));
    resumed.close();
    Hold nobodys = request.acquireAsync(LONG).get();
    assertThrows(LockBusyException.class, () -> request.acquire(BRIEF));
    nobodys.close();
  }

  @Test
  void permitsAddUpAndBelongToNoThread() throws Exception {
    DistributedSemaphore semaphore = dlock.getSemaphore(key, 3);
    Hold all = semaphore.acquire(3);
    assertThrows(LockBusyException.class, () -> semaphore.acquire(1, BRIEF));
    all.close();
    semaphore.acquire(2);
    assertTrue(semaphore.tryAcquire(2).isEmpty());
    assertTrue(semaphore.tryAcquire(1).isPresent());
    assertThrows(IllegalArgumentException.class, () -> semaphore.acquire(4));
  }

  @Test
  void badTermsAreRefusedBeforeTheyAreSent() {
    LockRequest request = dlock.request(key);
    assertThrows(IllegalArgumentException.class, () -> dlock.request(List.of()));
    assertThrows(IllegalArgumentException.class, () -> request.lease(Duration.ZERO));
    assertThrows(IllegalArgumentException.class, () -> request.lease(Duration.ofDays(366)));
    assertThrows(IllegalArgumentException.class, () -> request.limit(0));
    assertThrows(IllegalArgumentException.class, request.weight(2)::tryAcquire);
    assertThrows(IllegalArgumentException.class, () -> request.resume("owner", 0));
  }

  @Test
  void aKeyIsInertInMessages() {
    String hostile = key + "\n\u001b[2J\u202e";
    Hold hold = block(hostile);
    var busy = assertThrows(LockBusyException.class, () -> dlock.request(hostile).acquire(BRIEF));
    for (String text : List.of(busy.getMessage(), hold.toString())) {
      assertTrue(text.contains(key + "\\u000a\\u001b[2J\\u202e"), text);
    }
  }
}
