package dlock;

import java.time.Duration;
import java.util.Optional;

/**
 * A fair semaphore. Close the hold to give its permits back. Those of a dead holder come back when
 * its lease ends.
 *
 * <p>Permits belong to no thread, so any thread may close the hold, and they take no part in
 * deadlock detection. For other terms, use {@link LockRequest#limit}.
 */
public interface DistributedSemaphore {
  /** Takes permits as {@link LockRequest#acquire()} does. */
  Hold acquire(int permits) throws InterruptedException;

  /** Takes permits as {@link LockRequest#acquire(Duration)} does. */
  Hold acquire(int permits, Duration wait) throws InterruptedException;

  /** Takes permits as {@link LockRequest#tryAcquire} does. */
  Optional<Hold> tryAcquire(int permits);
}
