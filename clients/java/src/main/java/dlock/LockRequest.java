package dlock;

import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * The keys and terms of a hold. It is immutable: each setter returns a copy, and one request can
 * be acquired any number of times, from any thread.
 *
 * <p>Every acquisition is a new holder. For re-entry, use {@link #asLock}.
 *
 * <p>A hold from {@code acquire} or {@code tryAcquire} belongs to the calling thread. While that
 * thread waits for another lock, the server assumes that the hold stays, and answers a cycle with a
 * {@link DeadlockException}. It is released when the program exits after that thread has stopped.
 * Use {@link #acquireAsync} for a hold that another thread will close.
 *
 * <p>Any method that talks to the server can throw a {@link DlockException}.
 */
public interface LockRequest {
  /** Sets how long the hold outlives a holder that stops renewing it. The default is 30 s. */
  LockRequest lease(Duration lease);

  /** Caps the whole hold, which is then lost. The lease must not be longer. */
  LockRequest maxHold(Duration maxHold);

  /** Keeps the lock taken for this long after the grant, even if it is released sooner. */
  LockRequest minHold(Duration minHold);

  /** Lets other shared holds in at the same time. */
  LockRequest shared();

  /** Makes the hold shared, and grants it only if all the holders' weights then fit the limit. */
  LockRequest limit(int limit);

  /** Sets how much of the {@link #limit} the hold takes. The default is 1. */
  LockRequest weight(int weight);

  /** Sets whether the hold is renewed until it is closed. The default is true. */
  LockRequest renewInBackground(boolean renew);

  /**
   * Sets a text that tells others what the hold is for, such as a job's id. It has at most 128
   * bytes of UTF-8, and shows in {@link Dlock#inspect} and in a {@link LockBusyException}.
   */
  LockRequest label(String label);

  /** Waits for as long as it takes, also while the server is away. */
  Hold acquire() throws InterruptedException;

  /**
   * Waits for up to this long, and returns within about a second after that. With zero or less, it
   * tries once.
   *
   * @throws LockBusyException if the wait runs out
   * @throws LockGraceException if the wait runs out during a grace
   */
  Hold acquire(Duration wait) throws InterruptedException;

  /**
   * Tries once, and returns nothing if the lock is busy. It ignores interrupts.
   *
   * @throws LockGraceException during a grace
   */
  Optional<Hold> tryAcquire();

  /**
   * Waits as {@link #acquire(Duration)} does, but takes no thread. To cancel the future, or to
   * complete it in any other way, gives up the wait. Its callbacks may block.
   */
  CompletableFuture<Hold> acquireAsync(Duration wait);

  /**
   * Takes over a hold on these keys that was {@linkplain Hold#detach detached}, perhaps by another
   * process, and renews it with this request's lease.
   *
   * @throws LockLostException if the hold has ended
   */
  Hold resume(String owner, long token);

  /** Returns a re-entrant lock that takes holds on these terms. */
  DistributedLock asLock();

  /**
   * Starts a candidate, which runs the task whenever it has the lock. It returns at once.
   *
   * @param value what {@link Dlock#leader} shows to others, in at most 121 bytes of UTF-8
   */
  default Campaign campaign(String value, Campaign.Task task) {
    LockRequest candidate = label(Campaign.LABEL + Objects.requireNonNull(value, "value"));
    return Campaign.start(candidate, Objects.requireNonNull(task, "task"));
  }
}
