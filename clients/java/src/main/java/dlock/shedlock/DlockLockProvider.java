package dlock.shedlock;

import dlock.Dlock;
import dlock.DlockException;
import dlock.LockGraceException;
import dlock.LockRequest;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.LockException;

/**
 * ShedLock's lock provider. {@code lockAtMostFor} is the lease, which is not renewed unless the job
 * extends it, and {@code lockAtLeastFor} is the minimum hold. An extension never shortens either.
 */
public final class DlockLockProvider implements ExtensibleLockProvider {
  private static final System.Logger LOG = System.getLogger(DlockLockProvider.class.getName());

  /** A shorter lease could be over before its grant arrives. */
  private static final Duration SHORTEST_LEASE = Duration.ofMillis(50);

  private final Dlock dlock;
  private final String keyPrefix;

  /** Uses the keys of ShedLock's own Redis providers, {@code job-lock:default:NAME}. */
  public DlockLockProvider(Dlock dlock) {
    this(dlock, "job-lock:default:");
  }

  /** Uses {@code keyPrefix} and then the job's name as the key. */
  public DlockLockProvider(Dlock dlock, String keyPrefix) {
    this.dlock = Objects.requireNonNull(dlock, "dlock");
    this.keyPrefix = Objects.requireNonNull(keyPrefix, "keyPrefix");
  }

  /**
   * Tries once. The result is empty if the lock is busy or the server is in a grace. A grace is
   * logged as a warning.
   *
   * @throws LockException for any other failure, which is its cause
   */
  @Override
  public Optional<SimpleLock> lock(LockConfiguration configuration) {
    LockRequest job = dlock.request(keyPrefix + configuration.getName()).renewInBackground(false);
    Duration atMost = configuration.getLockAtMostFor();
    Duration lease = atMost.compareTo(SHORTEST_LEASE) < 0 ? SHORTEST_LEASE : atMost;
    LockRequest request = job.lease(lease).minHold(configuration.getLockAtLeastFor());
    try {
      return request.tryAcquire().map(hold -> new JobLock(job, hold, configuration));
    } catch (LockGraceException e) {
      // The job may still be running under a hold that the server has lost. But more likely
      // no host runs it this time, whereas ShedLock says that another does.
      LOG.log(Level.WARNING, "A run of a job is skipped, because of {0}", e.getMessage());
      return Optional.empty();
    } catch (DlockException e) {
      throw new LockException("Cannot lock the job " + configuration.getName(), e);
    }
  }
}
