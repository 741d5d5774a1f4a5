package dlock.internal;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** How often one thread has locked each key, to read and to write. Only that thread uses it. */
final class Reentries {
  /** So many holds that have run out may wait for an {@code unlock} that will never come. */
  private static final int SLACK = 32;

  /** A hold, with the counts of all its keys added up. */
  private static final class Grant {
    final LeasedHold hold;
    final Counts total = new Counts();
    boolean shared;

    /** Whether the thread has been told that the hold is lost. */
    boolean isKnownLost;

    Grant(LeasedHold hold, boolean shared) {
      this.hold = hold;
      this.shared = shared;
    }

    boolean isStale() {
      return (isKnownLost || !hold.lease.renews()) && hold.lease.hasRunOut();
    }
  }

  private static final class Counts {
    int reads;
    int writes;

    void add(boolean shared, int change) {
      if (shared) {
        reads = Math.addExact(reads, change);
      } else {
        writes = Math.addExact(writes, change);
      }
    }
  }

  private record Entry(Grant grant, Counts counts) {}

  private final Map<String, Entry> entries = new HashMap<>();
  private int pruneAt = SLACK;

  /**
   * Returns the keys that the thread has no hold on. After a loss, the thread starts afresh, unless
   * it may believe that it is still inside the hold. It is then told, once.
   */
  List<String> missing(List<String> keys) {
    if (entries.isEmpty()) {
      return keys;
    }
    for (String key : keys) {
      Entry entry = entries.get(key);
      if (entry != null && !entry.grant.hold.lease.isHeld()) {
        if (entry.grant.hold.lease.renews() && !entry.grant.isKnownLost) {
          admitLoss(keys);
          entry.grant.hold.lease.checkHeld();
        }
        forget(entry.grant);
      }
    }
    return keys.stream().filter(key -> !entries.containsKey(key)).toList();
  }

  /** Returns whether the hold of any of these keys is lost, which the caller tells the thread. */
  boolean admitLoss(List<String> keys) {
    boolean isAnyLost = false;
    for (String key : keys) {
      Entry entry = entries.get(key);
      if (entry != null && !entry.grant.hold.lease.isHeld()) {
        entry.grant.isKnownLost = true;
        isAnyLost = true;
      }
    }
    return isAnyLost;
  }

  private void forget(Grant grant) {
    for (String key : grant.hold.lease.keys) {
      entries.computeIfPresent(key, (same, entry) -> entry.grant == grant ? null : entry);
    }
  }

  boolean sharesAny(List<String> keys) {
    for (String key : keys) {
      Entry entry = entries.get(key);
      if (entry != null && entry.grant.shared) {
        return true;
      }
    }
    return false;
  }

  void add(LeasedHold hold, boolean shared) {
    Grant grant = new Grant(hold, shared);
    for (String key : hold.lease.keys) {
      entries.put(key, new Entry(grant, new Counts()));
    }
  }

  void enter(List<String> keys, boolean shared) {
    for (String key : keys) {
      Entry entry = entries.get(key);
      entry.grant.total.add(shared, 1);
      entry.counts.add(shared, 1);
    }
    if (entries.size() > pruneAt) {
      entries.values().removeIf(entry -> entry.grant.isStale());
      pruneAt = 2 * entries.size() + SLACK;
    }
  }

  /** Counts every key down, even if a release fails, so that the thread can lock them again. */
  void exit(List<String> keys, boolean shared) {
    RuntimeException failure = null;
    for (String key : keys) {
      Entry entry = entries.get(key);
      entry.grant.total.add(shared, -1);
      entry.counts.add(shared, -1);
      try {
        relax(entry.grant);
      } catch (RuntimeException e) {
        if (failure == null) {
          failure = e;
        } else {
          failure.addSuppressed(e);
        }
      }
    }
    if (failure != null) {
      throw failure;
    }
  }

  private void relax(Grant grant) {
    if (grant.total.writes > 0) {
      return;
    }
    if (grant.total.reads == 0) {
      forget(grant);
      grant.hold.close();
    } else if (!grant.shared) {
      // A downgrade whose reply is lost may have happened, so the thread is a reader either way.
      grant.shared = true;
      grant.hold.downgrade();
    }
  }

  int count(List<String> keys, boolean shared) {
    int least = Integer.MAX_VALUE;
    for (String key : keys) {
      Entry entry = entries.get(key);
      if (entry == null) {
        return 0;
      }
      least = Math.min(least, shared ? entry.counts.reads : entry.counts.writes);
    }
    return least;
  }

  /** Returns the holds that the thread has on any of these keys. */
  List<LeasedHold> holds(List<String> keys) {
    return keys.stream()
        .filter(entries::containsKey)
        .map(key -> entries.get(key).grant.hold)
        .distinct()
        .toList();
  }
}
