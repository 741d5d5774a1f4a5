package dlock.internal;

import dlock.LockLostException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/** One owner's way from its first command to a hold or a failure. It takes no thread. */
final class Acquisition {
  private static final long RESEND = 2 * Time.SECOND;
  private static final long FIRST_POLL = 5 * Time.MILLI;
  private static final long LONGEST_POLL = 100 * Time.MILLI;
  private static final long KEEP_MILLIS = 3_000;

  /** Each resend extends the place, so this only bounds that of a host that has gone silent. */
  private static final long LONGEST_QUEUE = 60 * Time.SECOND;

  private enum Phase {
    WAITING,
    LAST_TRY,
    CONFIRMING,
    DONE
  }

  /** The hold, or null if the lock is busy. It completes on a thread that must not block. */
  final CompletableFuture<RenewedHold> result = new CompletableFuture<>();

  final long startedAt = Time.now();

  private final Engine engine;
  private final Terms terms;
  private final long[] holding;
  private final String owner;
  private final long deadline;
  private final long limit;
  private final Unanswered unanswered = new Unanswered();
  private final SerialExecutor serial = new SerialExecutor();

  private Phase phase = Phase.WAITING;
  private Call call;
  private Future<?> timer;
  private long firstSentAt = -1;
  private long poll = FIRST_POLL;
  private boolean queued;
  private boolean woken;
  private Cleanup cleanup;

  Acquisition(Engine engine, Terms terms, long[] holding, long wait) {
    terms.check();
    this.engine = engine;
    this.terms = terms;
    this.holding = holding;
    this.owner = engine.owners.next();
    this.deadline = startedAt + wait;
    this.limit = wait > 0 ? engine.limitOfWait(deadline) : Time.FOREVER;
  }

  Acquisition start() {
    engine.waiters.put(owner, this);
    if (engine.isClosed()) {
      abandon(Engine.closedException());
    } else {
      serial.execute(this::advance);
    }
    return this;
  }

  /** Sends the command again soon, because the place or a message may have been lost. */
  void wake() {
    serial.execute(this::advance);
  }

  void granted(long token) {
    serial.execute(
        () -> {
          if (phase == Phase.WAITING || phase == Phase.LAST_TRY) {
            unanswered.grantedByMessage();
            // The message may be old, so the grant is only known to follow the first command.
            onGrant(token, firstSentAt);
          }
        });
  }

  /**
   * Fails the result, unless it is complete.
   *
   * @return a future that completes when the server has been told, or could not be
   */
  CompletableFuture<Void> abandon(RuntimeException reason) {
    return CompletableFuture.runAsync(() -> fail(reason), serial)
        .thenCompose(
            none -> cleanup == null ? CompletableFuture.completedFuture(null) : cleanup.settled);
  }

  private void advance() {
    if (phase != Phase.WAITING) {
      return;
    }
    woken = call != null;
    if (woken) {
      return;
    }
    long left = deadline - Time.now();
    if (left <= 0) {
      leaveQueue();
      return;
    }
    switch (engine.inbox.open()) {
      case READY -> {
        long millis = Time.ceilMillis(Math.min(left, LONGEST_QUEUE));
        acquire(command().queue(millis, engine.inbox.channel), reply -> onWaitReply(reply, true));
      }
      case ABSENT -> acquire(command().keep(KEEP_MILLIS), reply -> onWaitReply(reply, false));
      case PENDING -> sleep(RESEND);
    }
  }

  private void onWaitReply(Reply reply, boolean listens) {
    Failure failure = reply.failure();
    if (reply.value() != null) {
      if (queued) {
        engine.inbox.missedMessage(reply.sentAt());
      }
      onGrant(reply.value(), reply.sentAt());
      return;
    }
    queued = failure == null && listens;
    if (failure == null && woken) {
      advance();
    } else if (queued) {
      sleep(RESEND);
    } else if (failure == null) {
      sleep(poll);
      poll = Math.min(poll * 2, LONGEST_POLL);
    } else if (failure.forbidsChannel()) {
      engine.inbox.refused();
      sleep(FIRST_POLL);
    } else if (isOtherLock(failure) || failure.is("GRACE") || canOutwait(failure)) {
      sleep(LONGEST_POLL);
    } else {
      fail(failure.toException(terms.keys()));
    }
  }

  private void leaveQueue() {
    phase = Phase.LAST_TRY;
    if (!unanswered.mayHaveEffect()) {
      acquire(command(), this::onLastReply);
      return;
    }
    send(
        new Call(engine, Command.cancel(terms.keys(), owner), limit),
        reply -> {
          if (reply.isTransient()) {
            fail(reply.failure().toException(terms.keys()));
          } else {
            acquire(command(), this::onLastReply);
          }
        });
  }

  private void onLastReply(Reply reply) {
    if (reply.value() != null) {
      onGrant(reply.value(), reply.sentAt());
    } else if (reply.failure() == null || isOtherLock(reply.failure())) {
      finish(unanswered.any());
      result.complete(null);
    } else {
      fail(reply.failure().toException(terms.keys()));
    }
  }

  private void onGrant(long token, long since) {
    long lease = terms.lease() * Time.MILLI;
    long from = since;
    if (terms.maxHold() > 0) {
      from = Math.min(from, firstSentAt + terms.maxHold() * Time.MILLI - lease);
    }
    if (Time.now() - from <= lease / 3) {
      succeed(token, from, terms.lease());
      return;
    }
    phase = Phase.CONFIRMING;
    Command renew = Command.renew(terms.keys(), owner, token, terms.lease());
    send(new Call(engine, renew, limit), reply -> onConfirmation(token, reply));
  }

  private void onConfirmation(long token, Reply reply) {
    Failure failure = reply.failure();
    long now = Time.now();
    if (reply.value() != null && now < Time.validUntil(reply.sentAt(), reply.value())) {
      succeed(token, reply.sentAt(), reply.value());
    } else if (now < deadline
        && (failure == null || reply.notHeld() || failure.is("GRACE") || failure.isTransient())) {
      // The next acquire finds the grant if it still stands, and else takes a new place.
      phase = Phase.WAITING;
      queued = false;
      sleep(FIRST_POLL);
    } else if (failure == null || reply.notHeld()) {
      fail(new LockLostException(Text.lock(terms.keys()) + " ran out before it could be used"));
    } else {
      fail(failure.toException(terms.keys()));
    }
  }

  private boolean isOtherLock(Failure failure) {
    return engine.otherLocksAreBusy && failure.is("WRONGTYPE");
  }

  private boolean canOutwait(Failure failure) {
    return failure.isTransient() && Time.now() < deadline;
  }

  private Command command() {
    return Command.acquire(terms, owner, holding);
  }

  private void acquire(Command command, Consumer<Reply> then) {
    if (firstSentAt < 0) {
      firstSentAt = Time.now();
    }
    send(new Call(engine, command, limit).countedIn(unanswered), then);
  }

  private void send(Call next, Consumer<Reply> then) {
    stop();
    call = next;
    next.start()
        .thenAcceptAsync(
            reply -> {
              if (call == next) {
                call = null;
                then.accept(reply);
              }
            },
            serial);
  }

  private void sleep(long nanos) {
    Scheduler.cancel(timer);
    timer = engine.scheduler.at(Math.min(deadline, Time.now() + nanos), this::wake);
  }

  private void stop() {
    Scheduler.cancel(timer);
    if (call != null) {
      call.abort();
      call = null;
    }
  }

  private void succeed(long token, long sentAt, long millis) {
    finish(false);
    result.complete(new RenewedHold(engine, terms, owner, token, unanswered).start(sentAt, millis));
  }

  private void fail(RuntimeException reason) {
    if (phase != Phase.DONE) {
      stop();
      finish(unanswered.mayHaveEffect());
      result.completeExceptionally(reason);
    }
  }

  private void finish(boolean cleanUp) {
    phase = Phase.DONE;
    stop();
    if (cleanUp) {
      cleanup = new Cleanup(engine, terms.keys(), owner, 0, unanswered).start();
    }
    engine.waiters.remove(owner);
  }
}
