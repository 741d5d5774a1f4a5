package dlock.internal;

import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The one thread that runs every renewal and time limit. Its tasks must not block. */
public final class Scheduler {
  private final ScheduledThreadPoolExecutor executor =
      new ScheduledThreadPoolExecutor(
          1, daemons("dlock-scheduler"), new ThreadPoolExecutor.DiscardPolicy());

  Scheduler() {
    executor.setRemoveOnCancelPolicy(true);
    // Only a task that becomes the earliest wakes the thread. This one is earlier than the timers
    // of a usual acquire and release, which saves them three context switches.
    executor.scheduleWithFixedDelay(() -> {}, 1, 1, TimeUnit.SECONDS);
  }

  public static ThreadFactory daemons(String name) {
    return task -> {
      Thread thread = new Thread(null, task, name, 0, false);
      thread.setDaemon(true);
      return thread;
    };
  }

  public Future<?> after(long nanos, Runnable task) {
    return executor.schedule(task, nanos, TimeUnit.NANOSECONDS);
  }

  Future<?> at(long moment, Runnable task) {
    return after(moment - Time.now(), task);
  }

  static void cancel(Future<?> timer) {
    if (timer != null) {
      timer.cancel(false);
    }
  }

  void close() {
    executor.shutdownNow();
  }
}
