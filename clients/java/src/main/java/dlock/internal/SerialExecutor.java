package dlock.internal;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;

/**
 * Runs tasks one at a time, on whichever thread brings one while none is running. A state machine
 * can so call into the Redis library with no lock held, and with no hop to another thread.
 */
final class SerialExecutor implements Executor {
  private final Queue<Runnable> backlog = new ArrayDeque<>(2);
  private boolean running;

  @Override
  public void execute(Runnable task) {
    synchronized (this) {
      if (running) {
        backlog.add(task);
        return;
      }
      running = true;
    }
    for (Runnable next = task; next != null; next = next()) {
      try {
        next.run();
      } catch (RuntimeException e) {
        Thread thread = Thread.currentThread();
        thread.getUncaughtExceptionHandler().uncaughtException(thread, e);
      }
    }
  }

  private synchronized Runnable next() {
    running = !backlog.isEmpty();
    return backlog.poll();
  }
}
