package dlock.internal;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** How often one thread has locked each key, to read and to write. Only that thread uses it. */
final class Reentries {
  /** A hold, with the counts of all its keys added up. */
  private static final class Grant {
    final RenewedHold hold;
    final Counts total = new Counts();
    boolean shared;

    Grant(RenewedHold hold, boolean shared) {
      this.hold = hold;
      this.shared = shared;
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

  /** Returns the keys that the thread has no hold on. It throws if one of its holds is lost. */
  List<String> missing(List<String> keys) {
    if (entries.isEmpty()) {
      return keys;
    }
    List<String> missing = new ArrayList<>();
    for (String key : keys) {
      Entry entry = entries.get(key);
      if (entry == null) {
        missing.add(key);
      } else {
        entry.grant.hold.checkHeld();
      }
    }
    return List.copyOf(missing);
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

  void add(RenewedHold hold, boolean shared) {
    Grant grant = new Grant(hold, shared);
    for (String key : hold.keys()) {
      entries.put(key, new Entry(grant, new Counts()));
    }
  }

  void enter(List<String> keys, boolean shared) {
    for (String key : keys) {
      Entry entry = entries.get(key);
      entry.grant.total.add(shared, 1);
      entry.counts.add(shared, 1);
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
      grant.hold.keys().forEach(entries::remove);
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

  /** Returns the hold of each key. The thread must have them all. */
  List<RenewedHold> holds(List<String> keys) {
    return keys.stream().map(key -> entries.get(key).grant.hold).toList();
  }
}
