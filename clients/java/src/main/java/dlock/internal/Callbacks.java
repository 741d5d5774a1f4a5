package dlock.internal;

import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Runs the user's callbacks. Two threads serve any number that return. More are added only while
 * all of them are blocked, so that one callback cannot keep another holder from hearing of a loss.
 */
final class Callbacks implements Executor {
  private static final int THREADS = 2;
  private static final int MOST_THREADS = 256;
  private static final long STALL = 50 * Time.MILLI;

  private final Scheduler scheduler;
  private final AtomicBoolean watching = new AtomicBoolean();

  // It needs no shutdown, since idle threads end, and so it still serves a client that is closing.
  private final ThreadPoolExecutor pool =
      new ThreadPoolExecutor(
          THREADS,
          MOST_THREADS,
          2,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(),
          Scheduler.daemons("dlock-callback"));

  Callbacks(Scheduler scheduler) {
    this.scheduler = scheduler;
    pool.allowCoreThreadTimeOut(true);
  }

  @Override
  public void execute(Runnable callback) {
    pool.execute(callback);
    watch();
  }

  private void watch() {
    Runnable first = pool.getQueue().peek();
    if (first != null && watching.compareAndSet(false, true)) {
      scheduler.after(STALL, () -> check(first));
    }
  }

  private void check(Runnable first) {
    int busy = pool.getActiveCount();
    boolean stalled = pool.getQueue().peek() == first && busy >= pool.getPoolSize();
    pool.setCorePoolSize(stalled ? Math.min(Math.max(busy + 1, THREADS), MOST_THREADS) : THREADS);
    watching.set(false);
    watch();
  }
}
