package dlock;

import static dlock.Server.LONG;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** Who gets a lock when, and what others see of that. */
class QueueTest extends StandInToo {
  @Test
  void waitersAreListedAndServedInOrderWithRisingTokens() throws Exception {
    assertEquals(new LockStatus(List.of(), List.of()), dlock.inspect(key));
    Hold hold = dlock.request(key).label("job#7:é").lease(LONG).acquire();
    List<String> labels = List.of("a", "", "c");
    List<CompletableFuture<Hold>> waits = new ArrayList<>();
    for (String label : labels) {
      waits.add(dlock.request(key).label(label).acquireAsync(LONG));
      awaitWaiters(key, waits.size());
    }
    LockStatus status = dlock.inspect(key);
    assertEquals(labels, status.waiters().stream().map(LockStatus.Waiter::label).toList());
    LockStatus.Holder holder = status.holders().get(0);
    assertEquals(List.of(hold.owner(), "job#7:é"), List.of(holder.owner(), holder.label()));
    assertEquals(hold.token(), holder.token());
    assertTrue(holder.held().toMinutes() < 5 && holder.timeLeft().toMinutes() > 5);
    for (CompletableFuture<Hold> wait : waits) {
      assertFalse(wait.isDone());
      hold.close();
      assertTrue(wait.get().token() > hold.token());
      hold = wait.get();
    }
    hold.close();
  }

  @Test
  void aBusyErrorNamesTheHolder() {
    Hold hold = dlock.request(key).label("job-17").tryAcquire().orElseThrow();
    var busy =
        assertThrows(LockBusyException.class, () -> dlock.request(key).acquire(Duration.ZERO));
    assertTrue(busy.getMessage().endsWith("held by " + hold.owner()), busy.getMessage());
  }

  @Test
  void aWaiterForSeveralKeysIsNotOvertakenOnAFreeOne() throws Exception {
    Hold blocker = block(key);
    var both = dlock.request(key, other).acquireAsync(LONG);
    awaitWaiters(other, 1);
    assertTrue(dlock.request(other).tryAcquire().isEmpty());
    blocker.close();
    both.get().close();
  }

  @Test
  void aHolderGoesAheadOfTheWaitersThatItBlocks() throws Exception {
    Hold outer = dlock.request(key).acquire();
    var both = dlock.request(key, other).acquireAsync(LONG);
    awaitWaiters(other, 1);
    dlock.request(other).acquire().close();
    outer.close();
    both.get().close();
  }

  @Test
  void aMinimumOutlastsTheRelease() throws Exception {
    dlock.request(key).minHold(LONG).acquire().close();
    assertTrue(dlock.request(key).tryAcquire().isEmpty());
  }

  @Test
  void aMaximumEndsARenewedHoldAndTheNextWaiterIsServed() throws Exception {
    Hold capped = dlock.request(key).maxHold(Duration.ofSeconds(1)).acquireAsync(LONG).get();
    dlock.request(key).acquire().close();
    assertThrows(LockLostException.class, capped::close);
  }

  @Test
  void clientsExcludeEachOther() throws Exception {
    int[] counter = {0};
    List<Background<Void>> workers = new ArrayList<>();
    while (workers.size() < 3) {
      workers.add(background(() -> count(counter)));
    }
    for (Background<Void> worker : workers) {
      worker.get();
    }
    assertEquals(60, counter[0]);
  }

  private Void count(int[] counter) throws InterruptedException {
    try (Dlock client = connect()) {
      for (int round = 0; round < 20; round++) {
        Hold hold = client.request(key).acquire();
        int seen = counter[0];
        Thread.sleep(1);
        counter[0] = seen + 1;
        hold.close();
      }
    }
    return null;
  }
}
