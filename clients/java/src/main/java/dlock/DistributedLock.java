package dlock;

import java.util.concurrent.locks.Lock;

/**
 * A fair lock that is re-entrant for each thread and key, across all the locks of one {@link
 * Dlock}. Re-entry keeps the first hold, and lengthens its lease if it asks for more.
 *
 * <ul>
 *   <li>{@code tryLock} returns false if the lock is busy or the server is in a grace. Every other
 *       failure is a {@link DlockException}.
 *   <li>If the hold is lost, the last {@code unlock} throws {@link LockLostException}. The thread
 *       can lock again, with or without that {@code unlock}. But if a renewed hold is lost and
 *       the thread has not learnt of it from this lock, its next re-entry throws that exception.
 *   <li>{@code unlock} by another thread throws {@link IllegalMonitorStateException}.
 *   <li>Keys that were taken together are released together, when the last of them is unlocked.
 *   <li>{@code newCondition} is not supported.
 * </ul>
 */
public interface DistributedLock extends Lock {
  /**
   * Returns the current thread's hold, for its token and its loss. End it with {@code unlock}. If
   * the thread had some of the keys already, this is the hold that it took last.
   *
   * @throws IllegalMonitorStateException if this thread has not locked this lock
   */
  Hold hold();

  /** Returns whether this thread has locked this lock, and has not lost it. */
  boolean isHeldByCurrentThread();

  /** Returns how many calls of {@code unlock} this thread owes, or 0 if the hold is lost. */
  int getHoldCount();
}
