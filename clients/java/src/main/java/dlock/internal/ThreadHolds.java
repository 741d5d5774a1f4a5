package dlock.internal;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;

/** The holds that one thread is inside, for {@code HOLDING}. Any thread may remove one. */
final class ThreadHolds {
  static final long[] NONE = {};

  /** Each token costs the server a look-up, and to name fewer can only miss a deadlock. */
  private static final int MOST_NAMED = 64;

  private final Deque<RenewedHold> newestFirst = new ArrayDeque<>();

  synchronized void add(RenewedHold hold) {
    newestFirst.addFirst(hold);
  }

  synchronized void remove(RenewedHold hold) {
    // Holds mostly end in the order of their grants or in its reverse.
    if (newestFirst.peekLast() == hold) {
      newestFirst.removeLast();
    } else {
      newestFirst.remove(hold);
    }
  }

  synchronized long[] tokens() {
    long[] tokens = new long[Math.min(newestFirst.size(), MOST_NAMED)];
    Iterator<RenewedHold> holds = newestFirst.iterator();
    for (int i = 0; i < tokens.length; i++) {
      tokens[i] = holds.next().token();
    }
    return tokens;
  }
}
