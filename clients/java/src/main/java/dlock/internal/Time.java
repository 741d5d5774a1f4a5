package dlock.internal;

import java.time.Duration;

/** Moments and spans in nanoseconds, counted from an origin that lets them be compared plainly. */
public final class Time {
  public static final long MILLI = 1_000_000;
  public static final long SECOND = 1_000 * MILLI;

  /** A span of 73 years, to which others can be added with no overflow. */
  static final long FOREVER = Long.MAX_VALUE / 4;

  /** The longest time that the server accepts. */
  static final long YEAR = 365 * 24 * 3_600 * SECOND;

  private static final long ORIGIN = System.nanoTime();
  private static final Duration SERVER_MAXIMUM = Duration.ofNanos(YEAR);

  private Time() {}

  public static long now() {
    return System.nanoTime() - ORIGIN;
  }

  /** Checks that a setting is in the server's range, and rounds it up to milliseconds. */
  public static long millis(String name, Duration span) {
    if (span.isNegative() || span.isZero() || span.compareTo(SERVER_MAXIMUM) > 0) {
      throw new IllegalArgumentException(name + " must be from 1 ms to 365 days, but is " + span);
    }
    return ceilMillis(span.toNanos());
  }

  static long ceilMillis(long nanos) {
    return (nanos + MILLI - 1) / MILLI;
  }

  static long waitNanos(Duration wait) {
    if (wait.isNegative()) {
      return 0;
    }
    return wait.getSeconds() >= FOREVER / SECOND ? FOREVER : wait.toNanos();
  }

  /** When a time that the server granted may end, allowing for the drift of its clock. */
  static long validUntil(long sentAt, long millis) {
    long span = millis * MILLI;
    return sentAt + span - span / 100 - 2 * MILLI;
  }
}
