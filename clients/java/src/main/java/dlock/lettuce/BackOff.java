package dlock.lettuce;

import dlock.internal.Time;

/**
 * Spaces the attempts to reach a server that is away, since Lettuce logs a warning for each node
 * or Sentinel that it misses. A pause is a quarter of the outage so far, up to a limit.
 */
final class BackOff {
  /** A call with the default time limit still gets an attempt. */
  private static final long LONGEST_PAUSE = 4 * Time.SECOND;

  /** A hold is lost if its renewal comes late. */
  private static final long LONGEST_PAUSE_OF_A_HOLDER = Time.SECOND;

  private final long shortestPause;
  private boolean isAway;
  private long awaySince;
  private long attemptedAt;

  BackOff(long shortestPause) {
    this.shortestPause = shortestPause;
  }

  /** Returns whether to make another attempt now, and if so counts it. */
  synchronized boolean allows(long now, boolean isRenewal) {
    long pause = now - attemptedAt;
    long longest = isRenewal ? LONGEST_PAUSE_OF_A_HOLDER : LONGEST_PAUSE;
    // If nobody has asked for so long, this is another outage.
    if (!isAway || pause > 2 * LONGEST_PAUSE) {
      isAway = true;
      awaySince = now;
    } else if (pause < Math.max(shortestPause, Math.min((now - awaySince) / 4, longest))) {
      return false;
    }
    attemptedAt = now;
    return true;
  }

  synchronized void reset() {
    isAway = false;
  }
}
