package dlock.testing;

import java.util.Collections;
import java.util.List;

/** A request for a hold. Times are in milliseconds, and an absent limit is very high. */
record Claim(
    List<String> keys,
    String owner,
    long lease,
    long askedAt,
    long waitUntil,
    boolean shared,
    long limit,
    long weight,
    long minHold,
    long maxHold,
    List<Long> holding,
    Listener listener) {

  /** Gets the outcomes of one request, in the server's words. It must not block. */
  interface Listener {
    void hear(String status, long value, long waited, long left);

    default void fail(String status) {
      hear(status, 0, 0, 0);
    }
  }

  boolean overlaps(Claim other) {
    return !Collections.disjoint(keys, other.keys);
  }
}
