package dlock;

import java.lang.System.Logger.Level;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/**
 * A candidate in an election, from {@link LockRequest#campaign}. It has a thread of its own, which
 * waits for its turn and then runs the task. After a loss, a cancelled wait or an outage, it joins
 * the queue again. The thread is no daemon, so close the campaign or its {@link Dlock}.
 */
public final class Campaign implements AutoCloseable {
  /** Tells the server that long waits and holds are meant. */
  static final String LABEL = "leader:";

  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 5_000;

  /** What a leader does. */
  @FunctionalInterface
  public interface Task {
    /**
     * Works until the thread is interrupted, which means that the lead is lost or given up. What it
     * throws from then on is ignored. If it ends sooner, the candidate resigns. The lock is
     * released only when it has ended.
     */
    void lead(Hold hold) throws Exception;
  }

  private final LockRequest request;
  private final Task task;
  private final Thread thread = new Thread(this::run, "dlock-campaign");
  private final CompletableFuture<Void> ended = new CompletableFuture<>();

  /** Keeps a late interrupt from reaching the next wait or the next term. */
  private final Object monitor = new Object();

  /** The hold under which the task runs, until it is lost. */
  private Hold term;

  private volatile boolean hasResigned;

  private Campaign(LockRequest request, Task task) {
    this.request = request;
    this.task = task;
  }

  static Campaign start(LockRequest request, Task task) {
    Campaign campaign = new Campaign(request, task);
    campaign.thread.setDaemon(false);
    campaign.thread.start();
    return campaign;
  }

  /** Gives up the lead or the place in the queue. It does not wait for the task to end. */
  public void resign() {
    synchronized (monitor) {
      if (!hasResigned && !ended.isDone()) {
        hasResigned = true;
        thread.interrupt();
      }
    }
  }

  /**
   * Returns a stage that completes when the candidate has resigned and has given up its hold. It
   * fails with what the task threw, or with an error that waiting cannot cure, such as a {@link
   * DeniedException}, or an {@link IllegalStateException} if the {@link Dlock} is closed.
   */
  public CompletionStage<Void> onEnd() {
    return ended.minimalCompletionStage();
  }

  /** Resigns, and waits for the end, unless the task itself calls it. It ignores interrupts. */
  @Override
  public void close() {
    resign();
    if (Thread.currentThread() != thread) {
      ended.exceptionally(error -> null).join();
    }
  }

  private void run() {
    try {
      campaign();
      ended.complete(null);
    } catch (Throwable e) {
      // Nobody may be listening, and a candidate must not vanish in silence.
      System.getLogger("dlock").log(Level.WARNING, "A campaign has ended with an error", e);
      ended.completeExceptionally(e);
    }
  }

  private void campaign() throws Exception {
    try {
      while (leadUntilLost(awaitTurn())) {
        Thread.sleep(FIRST_PAUSE_MILLIS);
      }
    } catch (InterruptedException resigned) {
      // The wait has given up its place.
    }
  }

  private Hold awaitTurn() throws InterruptedException {
    for (long pause = FIRST_PAUSE_MILLIS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MILLIS)) {
      try {
        return request.acquire();
      } catch (LockBusyException | LockGraceException | LockLostException
          | UnavailableException mayPass) {
        Thread.sleep(pause);
      }
    }
  }

  /** Returns whether to campaign again. */
  private boolean leadUntilLost(Hold hold) throws Exception {
    Exception thrown = null;
    boolean wasLost;
    try {
      if (begin(hold)) {
        task.lead(hold);
      }
    } catch (Exception e) {
      thrown = e;
    } finally {
      wasLost = finish(hold);
    }
    if (thrown != null && !wasLost && !hasResigned) {
      throw thrown;
    }
    return wasLost && !hasResigned;
  }

  private boolean begin(Hold hold) {
    synchronized (monitor) {
      term = hold;
    }
    hold.onLost().thenAccept(loss -> depose(hold, loss));
    return !hasResigned;
  }

  private void depose(Hold hold, LockLostException loss) {
    synchronized (monitor) {
      if (term == hold) {
        term = null;
        thread.interrupt();
      }
    }
    System.getLogger("dlock").log(Level.WARNING, "A leader stops, as its " + loss.getMessage());
  }

  /** Releases the hold, and returns whether it was lost while the task ran. */
  private boolean finish(Hold hold) {
    boolean wasTold;
    synchronized (monitor) {
      wasTold = term == null;
      term = null;
      Thread.interrupted();
    }
    // A task that watches the hold can see the loss before the interrupt comes.
    boolean couldSeeIt = hold.timeLeft().isZero();
    try {
      hold.close();
    } catch (DlockException e) {
      // A release that has failed is repeated in the background, or else the lease ends the hold.
      return wasTold || (couldSeeIt && e instanceof LockLostException);
    }
    return wasTold;
  }
}
