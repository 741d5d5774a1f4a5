package dlock.internal;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;

/** Runs tasks that may block, on a few threads. More are added only while all of them are stuck. */
public final class Workers implements Executor {
  private static final long STALL = 50 * Time.MILLI;

  private final Threads threads;
  private final int usual;
  private final int most;
  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private int running;
  private boolean isWatching;

  public Workers(Threads threads, int usual, int most) {
    this.threads = threads;
    this.usual = usual;
    this.most = most;
  }

  /** The task must not throw. */
  @Override
  public void execute(Runnable task) {
    synchronized (this) {
      tasks.add(task);
      if (running >= usual) {
        watch();
        return;
      }
      running++;
    }
    addThread();
  }

  public synchronized boolean isIdle() {
    return running == 0;
  }

  private void addThread() {
    try {
      threads.run(this::work);
    } catch (OutOfMemoryError noThread) {
      synchronized (this) {
        running--;
        watch();
      }
    }
  }

  private void work() {
    for (Runnable task = next(); task != null; task = next()) {
      task.run();
      // A user's callback may leave the flag set.
      Thread.interrupted();
    }
  }

  private synchronized Runnable next() {
    if (tasks.isEmpty()) {
      running--;
    }
    return tasks.poll();
  }

  private void watch() {
    Runnable first = tasks.peek();
    if (first != null && running < most && !isWatching) {
      isWatching = true;
      threads.after(STALL, () -> growIfStillFirst(first));
    }
  }

  private void growIfStillFirst(Runnable first) {
    synchronized (this) {
      isWatching = false;
      watch();
      if (tasks.peek() != first || running >= most) {
        return;
      }
      running++;
    }
    addThread();
  }
}
