package dlock.spring;

import dlock.DistributedLock;
import dlock.Dlock;
import dlock.LockRequest;
import java.time.Duration;
import java.util.Objects;
import java.util.function.UnaryOperator;
import org.springframework.integration.support.locks.LockRegistry;

/**
 * Makes Spring Integration's {@link LockRegistry}. Its locks are re-entrant and are renewed in the
 * background. It keeps nothing for a lock that is free, so there are no unused locks to expire.
 */
public final class SpringLocks {
  private SpringLocks() {}

  /** Makes a registry in which the lock {@code name} has the Redis key {@code registryKey:name}. */
  public static LockRegistry<DistributedLock> registry(Dlock dlock, String registryKey) {
    return registry(dlock, registryKey, UnaryOperator.identity());
  }

  /** Makes a registry whose locks are free one {@code lease} after their holder dies. */
  public static LockRegistry<DistributedLock> registry(
      Dlock dlock, String registryKey, Duration lease) {
    Objects.requireNonNull(lease, "lease");
    return registry(dlock, registryKey, request -> request.lease(lease));
  }

  private static LockRegistry<DistributedLock> registry(
      Dlock dlock, String registryKey, UnaryOperator<LockRequest> terms) {
    Objects.requireNonNull(dlock, "dlock");
    Objects.requireNonNull(registryKey, "registryKey");
    // LockRegistry has no type parameter in version 6. A class would record one, and Spring's
    // reflection would fail on it there. A lambda records none.
    return name -> terms.apply(dlock.request(registryKey + ":" + text(name))).asLock();
  }

  /** Another object's toString may differ between processes, which would then not exclude. */
  private static String text(Object name) {
    if (name instanceof String text) {
      return text;
    }
    throw new IllegalArgumentException("The name of a lock must be a String, but it is " + name);
  }
}
