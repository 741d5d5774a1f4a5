package dlock;

import java.time.Duration;
import java.util.List;

/**
 * Who holds a lock and who waits for it, at one moment. Each list has 100 entries at most.
 *
 * @param holders in the order in which their holds end
 * @param waiters in the order of the queue
 */
public record LockStatus(List<Holder> holders, List<Waiter> waiters) {
  /** One hold of the lock, in any process. The label is empty if it has none. */
  public record Holder(
      String owner, String label, long token, Duration held, Duration timeLeft, boolean revoked) {}

  /** One request in the queue. The label is empty if it has none. */
  public record Waiter(String owner, String label, Duration waited) {}
}
