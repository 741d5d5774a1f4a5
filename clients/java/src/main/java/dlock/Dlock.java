package dlock;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/**
 * The locks of one Redis server, Sentinel service or cluster. Make one for the application, with
 * {@link dlock.lettuce.LettuceLocks} or {@link dlock.jedis.JedisLocks}, and share it between
 * threads. It connects when it is first used.
 *
 * <pre>{@code
 * try (Hold hold = dlock.request("report").acquire(Duration.ofSeconds(5))) {
 *   writeReport(hold.token());
 * }
 * }</pre>
 */
public interface Dlock extends AutoCloseable {
  /** Describes an exclusive hold on all these keys. In a cluster they must share a slot. */
  LockRequest request(Collection<String> keys);

  /** Describes an exclusive hold on all these keys. In a cluster they must share a slot. */
  default LockRequest request(String key, String... more) {
    List<String> keys = new ArrayList<>(1 + more.length);
    keys.add(key);
    Collections.addAll(keys, more);
    return request(keys);
  }

  /** Returns a fair, re-entrant lock. */
  default DistributedLock getLock(String key) {
    return request(key).asLock();
  }

  /** Returns a lock that takes all these keys or none. */
  default DistributedLock getMultiLock(String... keys) {
    return request(List.of(keys)).asLock();
  }

  /** Returns a fair read-write lock, whose write lock is the same as {@link #getLock}. */
  DistributedReadWriteLock getReadWriteLock(String key);

  /** Returns a fair semaphore. All its users should give the same number of permits. */
  DistributedSemaphore getSemaphore(String key, int permits);

  /** Asks the server who holds the lock, and who waits for it. */
  LockStatus inspect(String key);

  /** Asks who leads {@linkplain LockRequest#campaign the election} on this key, if anybody does. */
  default Optional<Leader> leader(String key) {
    return inspect(key).holders().stream()
        .filter(holder -> holder.label().startsWith(Campaign.LABEL) && !holder.revoked())
        .map(it -> new Leader(it.label().substring(Campaign.LABEL.length()), it.token()))
        .findFirst();
  }

  /**
   * Ends every wait with an {@link IllegalStateException}, and all renewal. The Redis client stays
   * open. A hold that is still open counts as lost. It is not released, because its holder may
   * still be at work, but the holder can still release it.
   */
  @Override
  void close();
}
