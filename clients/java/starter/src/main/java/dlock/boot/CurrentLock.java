package dlock.boot;

import dlock.Hold;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.util.Assert;

/**
 * The lock of the innermost {@link WithLock} method that this thread is in. A method that returns a
 * future, a {@code Mono} or a {@code Flux} must ask before it returns.
 */
public final class CurrentLock {
  private static final ThreadLocal<Hold> HOLD = new ThreadLocal<>();

  private CurrentLock() {}

  /** Returns the fencing token. */
  public static long token() {
    return hold().token();
  }

  /** Returns the hold, for its time left or news of its loss. Do not close it. */
  public static Hold hold() {
    Hold hold = HOLD.get();
    Assert.state(hold != null, "This thread is in no @WithLock method. Was it called on 'this'?");
    return hold;
  }

  static Object proceedWith(Hold hold, MethodInvocation invocation) throws Throwable {
    Hold outer = HOLD.get();
    HOLD.set(hold);
    try {
      return invocation.proceed();
    } finally {
      HOLD.set(outer);
    }
  }
}
