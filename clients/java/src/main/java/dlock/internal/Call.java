package dlock.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Future;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * Repeats an attempt while its failure may pass, until a time limit. The limit has a timer of its
 * own, so it holds whatever becomes of the attempt. If the call fails, the attempt is cancelled.
 */
final class Call<T> extends CompletableFuture<T> {
  static final long LONGEST_PAUSE = 250 * Time.MILLI;

  private final Threads threads;
  private final Supplier<CompletableFuture<T>> attempt;
  private final Predicate<Failure> mayPass;
  private volatile CompletableFuture<T> current;
  private volatile long deadline;
  private volatile Future<?> timer;
  private volatile Failure last = Failure.OVERDUE;

  Call(Threads threads, Supplier<CompletableFuture<T>> attempt, Predicate<Failure> mayPass) {
    this.threads = threads;
    this.attempt = attempt;
    this.mayPass = mayPass;
  }

  Call<T> start(long limit) {
    return start(limit, Time.FOREVER);
  }

  /** If each attempt ends within {@code attemptLimit}, the first one may need no timer. */
  Call<T> start(long limit, long attemptLimit) {
    deadline = Time.now() + limit;
    if (limit <= attemptLimit && limit < Time.FOREVER) {
      setTimer();
    }
    whenComplete(
        (value, error) -> {
          cancelTimerIfDone();
          cancelAttemptIfFailed();
        });
    tryOnce(5 * Time.MILLI);
    return this;
  }

  private void setTimer() {
    if (timer == null) {
      timer = threads.after(deadline - Time.now(), () -> completeExceptionally(last));
      cancelTimerIfDone();
    }
  }

  private void cancelTimerIfDone() {
    if (isDone() && timer != null) {
      timer.cancel(false);
    }
  }

  /** Waits, and ignores interrupts. It throws nothing but a {@link Failure}. */
  T await() {
    try {
      return join();
    } catch (CompletionException e) {
      throw Failure.of(e);
    }
  }

  private void tryOnce(long pause) {
    if (isDone()) {
      return;
    }
    try {
      current = attempt.get();
      current.whenComplete((value, error) -> onResult(value, error, pause));
    } catch (Throwable e) {
      completeExceptionally(Failure.of(e));
    }
    cancelAttemptIfFailed();
  }

  private void onResult(T value, Throwable error, long pause) {
    if (error == null) {
      complete(value);
    } else if (!isDone()) {
      last = Failure.of(error);
      if (mayPass.test(last)) {
        setTimer();
        threads.after(pause, () -> tryOnce(Math.min(2 * pause, LONGEST_PAUSE)));
      } else {
        completeExceptionally(last);
      }
    }
  }

  private void cancelAttemptIfFailed() {
    if (isCompletedExceptionally() && current != null) {
      current.cancel(false);
    }
  }
}
