package dlock.shedlock;

import dlock.DlockException;
import dlock.Hold;
import dlock.LockLostException;
import dlock.LockRequest;
import dlock.internal.Threads;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.time.Instant;
import java.util.Optional;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ClockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.LockException;

/** The hold of one run of a job, in ShedLock's terms. */
final class JobLock extends AbstractSimpleLock {
  private static final System.Logger LOG = System.getLogger(JobLock.class.getName());

  private final LockRequest job;
  private final Hold hold;
  /** The end of the minimum hold that the server knows, which is fixed at the grant. */
  private final Instant minHoldEnd;

  JobLock(LockRequest job, Hold hold, LockConfiguration configuration) {
    this(job, hold, configuration, configuration.getLockAtLeastUntil());
  }

  private JobLock(LockRequest job, Hold hold, LockConfiguration configuration, Instant minHoldEnd) {
    super(configuration);
    this.job = job;
    this.hold = hold;
    this.minHoldEnd = minHoldEnd;
  }

  @Override
  protected Optional<SimpleLock> doExtend(LockConfiguration extended) {
    if (!ClockProvider.now().isBefore(lockConfiguration.getLockAtMostUntil())) {
      // The lease may be longer than the job asked for, but for ShedLock the lock is over.
      doUnlock();
      return Optional.empty();
    }
    try {
      hold.renew(extended.getLockAtMostFor());
      return Optional.of(new JobLock(job, hold, extended, minHoldEnd));
    } catch (LockLostException e) {
      return Optional.empty();
    } catch (DlockException e) {
      throw new LockException("Cannot extend the lock of the job " + extended.getName(), e);
    }
  }

  @Override
  protected void doUnlock() {
    Instant end = lockConfiguration.getLockAtLeastUntil();
    Duration early = Duration.between(ClockProvider.now(), end);
    if (end.isAfter(minHoldEnd) && early.toMillis() > 0) {
      releaseAfter(early);
      return;
    }
    try {
      hold.close();
    } catch (LockLostException e) {
      // ShedLock unlocks in a finally block, where an exception would hide the job's result.
      LOG.log(Level.WARNING, "A job ended after its {0}", e.getMessage());
    } catch (DlockException e) {
      throw new LockException("Cannot unlock the job " + lockConfiguration.getName(), e);
    }
  }

  /**
   * Keeps a minimum that an extension has raised. The hold is detached meanwhile, because the job's
   * thread is no longer inside it. If this process stops, the lease ends the hold.
   */
  private void releaseAfter(Duration delay) {
    hold.detach();
    Threads.daemon(() -> releaseDetached(delay), "dlock-shedlock-release").start();
  }

  private void releaseDetached(Duration delay) {
    try {
      Thread.sleep(delay.toMillis());
      job.lease(Duration.ofSeconds(1)).resume(hold.owner(), hold.token()).close();
    } catch (DlockException | IllegalStateException | InterruptedException e) {
      LOG.log(Level.DEBUG, "The lock of " + lockConfiguration.getName() + " is left to expire.", e);
    }
  }
}
