package bench;

import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.Lock;
import java.util.function.IntFunction;

/** Threads that lock, work and unlock with no pause, for a set time. */
final class Round {
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();
  private static final long PATIENCE = TimeUnit.SECONDS.toNanos(60);

  /** A wait that outlasts the round counts for the longest wait, but not for {@code inTime}. */
  record Tally(long inTime, long all, long longestWait) {
    Tally plus(Tally other) {
      return new Tally(
          inTime + other.inTime, all + other.all, Math.max(longestWait, other.longestWait));
    }
  }

  private final long start;
  private final long end;

  /** The start is by the wall clock, so that several JVMs can share it. */
  Round(long unixMillis, long millis) {
    long delay = unixMillis - System.currentTimeMillis();
    start = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(delay);
    end = start + TimeUnit.MILLISECONDS.toNanos(millis);
  }

  Tally run(int threads, IntFunction<Lock> lockOf, Runnable work)
      throws ExecutionException, InterruptedException, TimeoutException {
    CompletionService<Tally> results = new ExecutorCompletionService<>(THREADS);
    for (int thread = 0; thread < threads; thread++) {
      Lock lock = lockOf.apply(thread);
      results.submit(() -> repeat(lock, work));
    }
    Tally total = new Tally(0, 0, 0);
    for (int left = threads; left > 0; left--) {
      Future<Tally> next = results.poll(end + PATIENCE - System.nanoTime(), TimeUnit.NANOSECONDS);
      if (next == null) {
        throw new TimeoutException(left + " threads are stuck");
      }
      total = total.plus(next.get());
    }
    return total;
  }

  private Tally repeat(Lock lock, Runnable work) throws InterruptedException {
    TimeUnit.NANOSECONDS.sleep(start - System.nanoTime());
    long inTime = 0;
    long all = 0;
    long longestWait = 0;
    do {
      long asked = System.nanoTime();
      lock.lock();
      long granted = System.nanoTime();
      try {
        work.run();
      } finally {
        lock.unlock();
      }
      all++;
      inTime += granted - end < 0 ? 1 : 0;
      longestWait = Math.max(longestWait, granted - asked);
    } while (System.nanoTime() - end < 0);
    return new Tally(inTime, all, longestWait);
  }
}
