package dlock;

import dlock.internal.Time;
import java.time.Duration;

/** The settings of a {@link Dlock}. It is immutable: each setter returns a copy. */
public final class DlockOptions {
  private static final DlockOptions DEFAULTS = new DlockOptions(Duration.ofSeconds(5), false);

  private final Duration timeout;
  private final boolean otherLocksAreBusy;

  private DlockOptions(Duration timeout, boolean otherLocksAreBusy) {
    this.timeout = timeout;
    this.otherLocksAreBusy = otherLocksAreBusy;
  }

  /** Returns a time limit of 5 s, with another kind of lock on a key as an error. */
  public static DlockOptions defaults() {
    return DEFAULTS;
  }

  /** Sets the time limit of one command, which includes connecting and sending it again. */
  public DlockOptions timeout(Duration timeout) {
    return new DlockOptions(Duration.ofMillis(Time.millis("timeout", timeout)), otherLocksAreBusy);
  }

  /** Returns the time limit of one command. */
  public Duration timeout() {
    return timeout;
  }

  /**
   * Sets whether a key of another type, such as a Redisson or {@code SET NX} lock, counts as a busy
   * lock. Turn it on while old and new code run side by side.
   */
  public DlockOptions otherLocksAreBusy(boolean busy) {
    return new DlockOptions(timeout, busy);
  }

  /** Returns whether a key of another type counts as a busy lock. */
  public boolean otherLocksAreBusy() {
    return otherLocksAreBusy;
  }
}
