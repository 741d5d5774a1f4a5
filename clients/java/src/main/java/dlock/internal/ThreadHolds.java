package dlock.internal;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;

/** The holds that one thread is inside. Any thread may remove one. */
final class ThreadHolds {
  static final long[] NONE = {};

  /** Each token costs the server a look-up, and to name fewer can only miss a deadlock. */
  private static final int MOST_NAMED = 64;

  final Thread thread;
  final Reentries reentries = new Reentries();
  private final Deque<Lease> newestFirst = new ArrayDeque<>();

  ThreadHolds(Thread thread) {
    this.thread = thread;
  }

  synchronized void add(Lease hold) {
    newestFirst.addFirst(hold);
  }

  synchronized void remove(Lease hold) {
    // Holds mostly end in the order of their grants or in its reverse.
    if (newestFirst.peekLast() == hold) {
      newestFirst.removeLast();
    } else {
      newestFirst.remove(hold);
    }
  }

  /** Returns the tokens for {@code HOLDING}. */
  synchronized long[] tokens() {
    long[] tokens = new long[Math.min(newestFirst.size(), MOST_NAMED)];
    Iterator<Lease> holds = newestFirst.iterator();
    for (int i = 0; i < tokens.length; i++) {
      tokens[i] = holds.next().token;
    }
    return tokens;
  }
}
