package dlock;

import java.util.concurrent.locks.ReadWriteLock;

/**
 * A fair, re-entrant read-write lock. A writer downgrades by taking the read lock and then
 * unlocking the write lock. A reader that waits for the write lock gets a {@link
 * DeadlockException}.
 */
public interface DistributedReadWriteLock extends ReadWriteLock {
  @Override
  DistributedLock readLock();

  @Override
  DistributedLock writeLock();
}
