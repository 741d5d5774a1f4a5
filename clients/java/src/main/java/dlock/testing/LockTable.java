package dlock.testing;

import dlock.internal.Threads;
import dlock.internal.Time;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import java.util.stream.LongStream;

/** The server's rules for holds and queues. Use it only inside {@link #change} or {@link #ask}. */
final class LockTable {
  private final Threads threads = new Threads();
  private final List<Grant> grants = new ArrayList<>();

  /** One queue serves all keys. A claim waits only behind those that share a key with it. */
  private final List<Claim> queue = new ArrayList<>();

  private final Set<String> abandoned = new HashSet<>();

  /** Tokens are as large as a server's, so that a column which is too narrow shows in a test. */
  private long lastToken = System.currentTimeMillis() * 1_000;

  private long now;
  private Future<?> timer;

  /** Runs one command, during which the time stands still. */
  synchronized <T> T ask(Supplier<T> command) {
    now = Time.now() / Time.MILLI;
    settle();
    try {
      return command.get();
    } finally {
      settle();
    }
  }

  void change(Runnable command) {
    ask(
        () -> {
          command.run();
          return null;
        });
  }

  long now() {
    return now;
  }

  List<Grant> holders(String key) {
    return grants.stream()
        .filter(grant -> grant.key.equals(key))
        .sorted(Comparator.comparingLong(Grant::freeAt))
        .toList();
  }

  List<Claim> waiters(String key) {
    return queue.stream().filter(claim -> claim.keys().contains(key)).toList();
  }

  /** Returns the owner's holds on these keys that have not ended. */
  List<Grant> find(List<String> keys, String owner) {
    return grants.stream()
        .filter(grant -> grant.endsAt > now && keys.contains(grant.key))
        .filter(grant -> grant.claim.owner().equals(owner))
        .toList();
  }

  void acquire(Claim claim) {
    List<Grant> own = find(claim.keys(), claim.owner());
    int place = queue.stream().map(Claim::owner).toList().indexOf(claim.owner());
    if (abandoned.contains(claim.owner())) {
      claim.listener().fail("ABANDONED the owner has given up");
    } else if (!own.isEmpty()) {
      promise(own, claim.keys().size(), claim.lease(), claim.listener());
    } else if (place >= 0) {
      queue.set(place, claim);
    } else if (fits(claim) && ahead(claim).stream().allMatch(it -> waitsFor(it, claim))) {
      grant(claim);
    } else if (claim.waitUntil() > now && waitsFor(claim, claim)) {
      claim.listener().fail("DEADLOCK the wait would complete a cycle");
    } else {
      queue.add(claim);
    }
  }

  /** Renews the holds, if there are as many as expected, and tells how long they last. */
  void promise(List<Grant> holds, int expected, long lease, Claim.Listener listener) {
    if (holds.size() < expected || holds.stream().anyMatch(hold -> hold.isRevoked)) {
      listener.fail("NOTHELD the hold has ended or was revoked");
      return;
    }
    long left = Long.MAX_VALUE;
    for (Grant hold : holds) {
      long cap = hold.grantedAt + hold.claim.maxHold();
      hold.endsAt = Math.min(Math.max(hold.endsAt, now + lease), cap);
      hold.listener = listener;
      left = Math.min(left, hold.endsAt - now);
    }
    listener.hear("OK", holds.get(0).token, 0, left);
  }

  void release(Grant hold) {
    hold.endsAt = now;
  }

  void abandon(List<String> keys, String owner) {
    abandoned.add(owner);
    queue.removeIf(claim -> claim.owner().equals(owner));
    find(keys, owner).forEach(this::release);
  }

  void revoke(Grant hold) {
    hold.isRevoked = true;
    hold.listener.fail("NOTHELD the hold was revoked");
  }

  void delete(String key) {
    holders(key).forEach(hold -> hold.listener.fail("NOTHELD the lock was deleted"));
    grants.removeIf(grant -> grant.key.equals(key));
  }

  /** Ends what is due, serves the queue, and sets the timer for the next time to do so. */
  private void settle() {
    grants.removeIf(grant -> grant.freeAt() <= now);
    Set<String> awaited = new HashSet<>();
    List<Claim> claims = List.copyOf(queue);
    queue.clear();
    for (Claim claim : claims) {
      if (claim.keys().stream().noneMatch(awaited::contains) && fits(claim)) {
        grant(claim);
      } else if (claim.waitUntil() <= now) {
        timeOut(claim);
      } else {
        awaited.addAll(claim.keys());
        queue.add(claim);
      }
    }
    if (timer != null) {
      timer.cancel(false);
    }
    if (!queue.isEmpty()) {
      LongStream ends = grants.stream().mapToLong(Grant::freeAt);
      LongStream timeOuts = queue.stream().mapToLong(Claim::waitUntil);
      long next = LongStream.concat(ends, timeOuts).min().orElseThrow();
      timer = threads.after((next - now) * Time.MILLI, () -> change(() -> {}));
    }
  }

  private void grant(Claim claim) {
    long token = ++lastToken;
    claim.keys().forEach(key -> grants.add(new Grant(claim, key, token, now)));
    claim.listener().hear("OK", token, now - claim.askedAt(), claim.lease());
  }

  private void timeOut(Claim claim) {
    String sentence =
        grants.stream()
            .filter(grant -> claim.keys().contains(grant.key))
            .map(grant -> "the lock is held by " + grant.claim.owner())
            .findFirst()
            .orElse("others wait for the lock");
    claim.listener().fail("TIMEOUT " + sentence);
  }

  private boolean fits(Claim claim) {
    for (String key : claim.keys()) {
      long weight = holders(key).stream().mapToLong(grant -> grant.claim.weight()).sum();
      if (weight + claim.weight() > claim.limit()) {
        return false;
      }
    }
    return grants.stream().noneMatch(grant -> grant.excludes(claim));
  }

  private List<Claim> ahead(Claim claim) {
    return queue.stream().takeWhile(other -> other != claim).filter(claim::overlaps).toList();
  }

  /** Whether a claim waits, perhaps through others, for a hold that the caller is inside. */
  private boolean waitsFor(Claim claim, Claim caller) {
    return !caller.holding().isEmpty() && waitsFor(claim, caller.holding(), new HashSet<>());
  }

  private boolean waitsFor(Claim claim, List<Long> tokens, Set<String> seen) {
    if (!seen.add(claim.owner())) {
      return false;
    }
    List<Claim> next = new ArrayList<>(ahead(claim));
    for (Grant grant : grants) {
      if (grant.endsAt > now && grant.excludes(claim)) {
        if (tokens.contains(grant.token)) {
          return true;
        }
        queue.stream().filter(other -> other.holding().contains(grant.token)).forEach(next::add);
      }
    }
    return next.stream().anyMatch(other -> waitsFor(other, tokens, seen));
  }
}
