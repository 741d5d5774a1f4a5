package dlock.boot;

/** Hears how long the calls of {@link WithLock} methods waited and held. */
interface Timings {
  Timings NONE = (meter, method, outcome, nanos) -> {};

  void record(String meter, String method, String outcome, long nanos);
}
