package dlock.internal;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;

/**
 * All the threads of one client. They end when they are idle, and are never shut down. So a client
 * that nobody closes leaves no thread behind, and one that is closed can still release.
 */
public final class Threads {
  private static final long IDLE = 2 * Time.SECOND;
  private static final long IDLE_WHEN_CLOSED = 20 * Time.MILLI;

  private final Set<Thread> started = ConcurrentHashMap.newKeySet();
  private final ScheduledThreadPoolExecutor timer =
      new ScheduledThreadPoolExecutor(1, task -> newThread(task, "dlock-timer"));
  private final ThreadPoolExecutor pool =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          IDLE,
          NANOSECONDS,
          new SynchronousQueue<>(),
          task -> newThread(task, "dlock-worker"));

  public Threads() {
    timer.setRemoveOnCancelPolicy(true);
    timer.setKeepAliveTime(IDLE, NANOSECONDS);
    timer.allowCoreThreadTimeOut(true);
  }

  /** Makes a thread that inherits no class loader and no thread-local values from its creator. */
  public static Thread daemon(Runnable task, String name) {
    Thread thread = new Thread(null, task, name, 0, false);
    thread.setContextClassLoader(Threads.class.getClassLoader());
    thread.setDaemon(true);
    return thread;
  }

  private Thread newThread(Runnable task, String name) {
    started.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
    Thread thread = daemon(task, name);
    started.add(thread);
    return thread;
  }

  /** Runs a task that does not block, on the one thread that keeps every time limit. */
  public Future<?> after(long nanos, Runnable task) {
    return timer.schedule(task, nanos, NANOSECONDS);
  }

  /** Runs a task that may block. The caller must bound their number. */
  public void run(Runnable task) {
    pool.execute(task);
  }

  /** Ends the idle threads now, since a servlet container warns of any that it finds. */
  void dismiss(long deadline) throws InterruptedException {
    timer.setKeepAliveTime(IDLE_WHEN_CLOSED, NANOSECONDS);
    pool.setKeepAliveTime(IDLE_WHEN_CLOSED, NANOSECONDS);
    for (Thread thread : started) {
      NANOSECONDS.timedJoin(thread, deadline - Time.now());
    }
  }
}
