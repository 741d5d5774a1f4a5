package dlock;

import java.util.concurrent.TimeUnit;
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
   * Locks with a lease that is not renewed, so the hold is lost when it ends. With a lease of zero
   * or less, this is the same as {@link #lock()}.
   */
  void lock(long lease, TimeUnit unit);

  /** Waits for up to {@code wait}, for a hold like that of {@link #lock(long, TimeUnit)}. */
  boolean tryLock(long wait, long lease, TimeUnit unit) throws InterruptedException;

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

  /**
   * Asks whether anybody, in any process, holds one of the keys. A read lock counts only shared
   * holds, and any other lock only exclusive ones. So do the next two methods.
   */
  boolean isLocked();

  /** Asks for the milliseconds until the last lease ends. It returns -2 if nobody has the lock. */
  long remainTimeToLive();

  /**
   * Revokes every hold, and returns whether there was one. Each holder is told of its loss at once.
   * The lock is free only when they have unlocked it, or when their leases end. The user needs the
   * admin command {@code DLOCK.REVOKE}.
   */
  boolean forceUnlock();
}
