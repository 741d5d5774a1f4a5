package dlock.testing;

import dlock.internal.Command;
import dlock.internal.Failure;
import dlock.internal.Threads;
import dlock.internal.Time;
import dlock.internal.Transport;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** Answers one client's commands from a table. Every outcome of its session comes by a poll. */
final class MemoryTransport implements Transport {
  private static final long SESSION_ID = 1;

  private final LockTable table;
  private final Threads threads;

  /** The outcomes that the client has not acknowledged. The first comes after {@link #cursor}. */
  private final List<Object> outcomes = new ArrayList<>();

  private long cursor = SESSION_ID;
  private CompletableFuture<Object> blockedPoll;

  MemoryTransport(LockTable table, Threads threads) {
    this.table = table;
    this.threads = threads;
  }

  @Override
  public CompletableFuture<Object> send(Command command) {
    if (command.name().equals("DLOCK.POLL")) {
      return poll(command);
    }
    String verb = command.name().replaceFirst("DLOCK\\.M?", "");
    try {
      return CompletableFuture.completedFuture(table.ask(() -> run(verb, Arguments.of(command))));
    } catch (Failure failure) {
      return CompletableFuture.failedFuture(failure);
    }
  }

  private Object run(String verb, Arguments arguments) {
    List<String> keys = arguments.keys();
    switch (verb) {
      case "INFO":
        return info(keys.get(0), arguments.option("COUNT", 100));
      case "REVOKE":
        table.holders(keys.get(0)).stream()
            .filter(hold -> hold.token == arguments.option("TOKEN", 0))
            .forEach(table::revoke);
        return 0L;
      case "ABANDON":
        table.abandon(keys, arguments.owner());
        return 0L;
      case "RELEASE":
        List<Grant> holds = holdsOf(arguments);
        holds.forEach(table::release);
        if (holds.size() < keys.size()) {
          throw Failure.reply("NOTHELD the hold has ended");
        }
        return 0L;
      default:
        runInSession(verb, arguments);
        return List.of(SESSION_ID, "PENDING");
    }
  }

  private void runInSession(String verb, Arguments arguments) {
    long number = arguments.number(arguments.rest().size() - 1);
    Claim.Listener listener =
        (status, value, waited, left) -> post(List.of(number, status, value, waited, left));
    List<Grant> holds = holdsOf(arguments);
    switch (verb) {
      case "ACQUIRE" -> table.acquire(arguments.toClaim(table.now(), listener));
      case "RENEW" -> table.promise(holds, arguments.keys().size(), arguments.number(1), listener);
      case "CHECK" -> table.promise(holds, 1, 0, listener);
      case "DOWNGRADE" -> {
        holds.forEach(hold -> hold.isShared |= !hold.isRevoked);
        table.promise(holds, 1, 0, listener);
      }
      default -> throw Failure.reply("ERR the stand-in has no command " + verb);
    }
  }

  private List<Grant> holdsOf(Arguments arguments) {
    return table.find(arguments.keys(), arguments.owner()).stream()
        .filter(hold -> hold.token == arguments.option("TOKEN", 0))
        .toList();
  }

  private List<Object> info(String key, long count) {
    List<Grant> holders = table.holders(key);
    String mode = holders.stream().allMatch(hold -> hold.isShared) ? "shared" : "exclusive";
    return List.of(
        "mode", holders.isEmpty() ? "free" : mode,
        "holder_count", (long) holders.size(),
        "holders", holders.stream().limit(count).map(this::describe).toList(),
        "waiters", table.waiters(key).stream().limit(count).map(this::describe).toList());
  }

  private List<Object> describe(Grant hold) {
    return List.of(
        "owner", hold.claim.owner(),
        "token", hold.token,
        "ttl_ms", hold.freeAt() - table.now(),
        "held_ms", table.now() - hold.grantedAt,
        "revoked", hold.isRevoked ? 1L : 0L);
  }

  private List<Object> describe(Claim claim) {
    return List.of("owner", claim.owner(), "waited_ms", table.now() - claim.askedAt());
  }

  @Override
  public synchronized CompletableFuture<Object> poll(Command command) {
    Arguments arguments = Arguments.of(command);
    for (; cursor < arguments.number(1); cursor++) {
      outcomes.remove(0);
    }
    if (blockedPoll != null) {
      answerAfter(0, blockedPoll);
    }
    blockedPoll = new CompletableFuture<>();
    answerAfter(outcomes.isEmpty() ? arguments.number(2) * Time.MILLI : 0, blockedPoll);
    return blockedPoll;
  }

  private synchronized void post(List<Object> outcome) {
    outcomes.add(outcome);
    if (blockedPoll != null) {
      answerAfter(0, blockedPoll);
    }
  }

  /** The client's own timer thread answers, so that its code never runs under the table's lock. */
  private void answerAfter(long nanos, CompletableFuture<Object> poll) {
    if (!poll.isDone()) {
      Future<?> timer = threads.after(nanos, () -> poll.complete(pollReply()));
      poll.whenComplete((reply, error) -> timer.cancel(false));
    }
  }

  private synchronized List<Object> pollReply() {
    return List.of(cursor + outcomes.size(), List.copyOf(outcomes));
  }

  /** Waits for the timer thread twice: it may have to send a poll, and then has to answer it. */
  void awaitDelivery() {
    CompletableFuture<Void> delivered = new CompletableFuture<>();
    threads.after(0, () -> threads.after(0, () -> delivered.complete(null)));
    delivered.join();
  }

  @Override
  public long longestBlock() {
    return Long.MAX_VALUE;
  }

  @Override
  public void disconnect() {
    // There is no connection.
  }
}
