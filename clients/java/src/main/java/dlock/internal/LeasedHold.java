package dlock.internal;

import dlock.Hold;
import dlock.LockLostException;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletionStage;

/** The user's handle on a lease. Once it is garbage, nobody can release the lease. */
final class LeasedHold implements Hold {
  final Lease lease;

  LeasedHold(Lease lease) {
    this.lease = lease;
  }

  @Override
  public List<String> keys() {
    return lease.keys.stream().map(lease.names::get).toList();
  }

  @Override
  public String owner() {
    return lease.owner;
  }

  @Override
  public long token() {
    return lease.token;
  }

  @Override
  public Duration timeLeft() {
    return Duration.ofNanos(lease.nanosLeft());
  }

  @Override
  public Duration renew(Duration time) {
    lease.renew(Time.millis("lease", time));
    return timeLeft();
  }

  @Override
  public CompletionStage<LockLostException> onLost() {
    return lease.lost.minimalCompletionStage();
  }

  @Override
  public void downgrade() {
    lease.downgrade();
  }

  @Override
  public void detach() {
    lease.detach();
    Reference.reachabilityFence(this);
  }

  @Override
  public void close() {
    lease.release();
    Reference.reachabilityFence(this);
  }

  @Override
  public String toString() {
    return "hold on " + Text.lock(lease.keys) + " with token " + token();
  }
}
