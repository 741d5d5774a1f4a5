package dlock;

import static dlock.Server.LONG;
import static dlock.Server.await;
import static dlock.Server.awaitFree;
import static dlock.Server.mode;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** Holds whose holders are gone. */
class LeftoverTest extends ClientTest {
  @Test
  void theLockOfAThreadThatHasEndedIsReleasedUnlessSomebodyMayStillWantIt() throws Exception {
    String timed = key + ":timed";
    var worker =
        background(
            () -> {
              dlock.request(timed).lease(LONG).renewInBackground(false).asLock().lock();
              Hold passedOn = dlock.request(other).acquire();
              dlock.request(key).lease(LONG).asLock().lock();
              return passedOn;
            });
    try (Hold passedOn = worker.get()) {
      awaitFree(key);
      assertFalse(passedOn.timeLeft().isZero());
      assertEquals("exclusive", mode(timed));
    }
  }

  @Test
  void aHoldThatNobodyRefersToRunsOut() throws Exception {
    CompletableFuture<LockLostException> lost =
        dlock.request(key).lease(LONG).acquire().onLost().toCompletableFuture();
    dlock.request(other).lease(Duration.ofSeconds(2)).acquire();
    await(
        "the loss",
        () -> {
          System.gc();
          return lost.isDone();
        });
    awaitFree(other);
    // The code that took it may still be running.
    assertEquals("exclusive", mode(key));
  }
}
