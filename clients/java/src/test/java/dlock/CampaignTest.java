package dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

class CampaignTest extends StandInToo {
  private final BlockingQueue<Long> terms = new LinkedBlockingQueue<>();

  private void leadUntilInterrupted(Hold hold) throws InterruptedException {
    terms.add(hold.token());
    new CountDownLatch(1).await();
  }

  private Campaign campaign(Campaign.Task task) {
    return dlock.request(key).campaign("a", task);
  }

  private static Throwable failureOf(Campaign campaign) {
    var end = campaign.onEnd().toCompletableFuture();
    return assertThrows(ExecutionException.class, end::get).getCause();
  }

  @Test
  void aLossInterruptsTheTaskWhichThenRunsAgain() throws Exception {
    Campaign campaign = campaign(this::leadUntilInterrupted);
    long first = terms.take();
    assertEquals(Optional.of(new Leader("a", first)), dlock.leader(key));
    delete(key);
    assertTrue(terms.take() > first);
    campaign.close();
    assertNull(mode(key));
    campaign.onEnd().toCompletableFuture().get();
  }

  @Test
  void aDeposedLeaderIsNoLeaderButKeepsTheLockUntilItsTaskEnds() throws Exception {
    CompletableFuture<Void> isStopping = new CompletableFuture<>();
    CompletableFuture<Void> mayEnd = new CompletableFuture<>();
    Campaign campaign =
        campaign(
            hold -> {
              assertThrows(InterruptedException.class, () -> leadUntilInterrupted(hold));
              isStopping.complete(null);
              mayEnd.join();
            });
    try {
      terms.take();
      dlock.getLock(key).forceUnlock();
      isStopping.get();
      assertEquals(Optional.empty(), dlock.leader(key));
      campaign.resign();
      assertFalse(dlock.getLock(key).tryLock());
    } finally {
      mayEnd.complete(null);
    }
    campaign.close();
    assertNull(mode(key));
    assertTrue(terms.isEmpty());
  }

  @Test
  void aTaskThatEndsByItselfResigns() throws Exception {
    campaign(hold -> terms.add(hold.token())).onEnd().toCompletableFuture().get();
    campaign(Hold::close).onEnd().toCompletableFuture().get();
    IOException own = new IOException("expected by the test");
    Campaign.Task failing =
        hold -> {
          throw own;
        };
    assertSame(own, failureOf(campaign(failing)));
    assertEquals(1, terms.size());
    assertNull(mode(key));
  }

  @Test
  void aTaskCanCloseItsOwnCampaign() throws Exception {
    CompletableFuture<Campaign> own = new CompletableFuture<>();
    own.complete(campaign(hold -> own.get().close()));
    own.get().onEnd().toCompletableFuture().get();
    assertNull(mode(key));
  }

  @Test
  void aStandbyResigns() {
    block(key);
    Campaign standby = campaign(this::leadUntilInterrupted);
    awaitWaiters(key, 1);
    standby.close();
    awaitWaiters(key, 0);
    assertTrue(terms.isEmpty());
  }

  @Test
  void closingTheClientEndsLeaderAndStandby() throws Exception {
    Campaign leader = campaign(this::leadUntilInterrupted);
    terms.take();
    Campaign standby = campaign(this::leadUntilInterrupted);
    awaitWaiters(key, 1);
    dlock.close();
    assertInstanceOf(IllegalStateException.class, failureOf(leader));
    assertInstanceOf(IllegalStateException.class, failureOf(standby));
  }
}
