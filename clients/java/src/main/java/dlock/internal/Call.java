package dlock.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/**
 * A command with a time limit, within which it is sent again after a transient failure or on a
 * silent connection. The first real reply to any of the sendings ends it.
 */
final class Call {
  private static final long FIRST_PAUSE = 5 * Time.MILLI;
  private static final long LONGEST_PAUSE = 150 * Time.MILLI;

  private final Engine engine;
  private final Command command;
  private final long limit;
  private final CompletableFuture<Reply> result = new CompletableFuture<>();
  private final SerialExecutor serial = new SerialExecutor();

  private long patience;
  private Unanswered unanswered;
  private boolean resends = true;

  /** The latest sending, or null during a pause. */
  private Exchange latest;

  private Failure lastFailure = Failure.TIMED_OUT;
  private long pause = FIRST_PAUSE;
  private Future<?> timer;

  /** The call ends by {@code deadline}, or sooner by the client's time limit for a command. */
  Call(Engine engine, Command command, long deadline) {
    this.engine = engine;
    this.command = command;
    this.limit = Math.min(deadline, Time.now() + engine.timeout);
    // This leaves time for two more connections.
    this.patience = engine.timeout * 2 / 5;
  }

  /** Suspects a silent connection sooner than usual. */
  Call patience(long nanos) {
    patience = Math.min(patience, nanos);
    return this;
  }

  Call countedIn(Unanswered unanswered) {
    this.unanswered = unanswered;
    return this;
  }

  /** Leaves it to the caller to try again after a failure. */
  Call once() {
    resends = false;
    return this;
  }

  /** The future never fails. It completes on an I/O thread or the scheduler. */
  CompletableFuture<Reply> start() {
    engine.calls.add(this);
    serial.execute(this::send);
    return result;
  }

  void abort() {
    serial.execute(this::giveUp);
  }

  private void send() {
    if (result.isDone()) {
      return;
    }
    // To withdraw it afterwards would be too late, as another thread may write it at once.
    if (engine.isStopped()) {
      giveUp();
      return;
    }
    if (unanswered != null) {
      unanswered.sent();
    }
    latest = new Exchange(command, this::ended);
    engine.transport.send(latest);
    wakeAfter(patience);
  }

  private void ended(Exchange exchange, Reply reply) {
    if (unanswered != null) {
      unanswered.ended(reply);
    }
    serial.execute(() -> onReply(exchange, reply));
  }

  private void onReply(Exchange exchange, Reply reply) {
    if (result.isDone()) {
      return;
    }
    // A grace answers an acquire. For a holder it means that the server cannot vouch yet.
    boolean grace = reply.failure() != null && reply.failure().is("GRACE") && !command.acquires();
    if (!resends || !(reply.isTransient() || grace)) {
      finish(reply);
    } else if (exchange == latest) {
      latest = null;
      lastFailure = reply.failure();
      wakeAfter(pause);
      pause = Math.min(pause * 2, LONGEST_PAUSE);
    }
  }

  private void wakeAfter(long nanos) {
    Scheduler.cancel(timer);
    Exchange awaited = latest;
    long moment = Math.min(limit, Time.now() + nanos);
    timer = engine.scheduler.at(moment, () -> serial.execute(() -> onTimer(awaited)));
  }

  private void onTimer(Exchange awaited) {
    if (result.isDone() || awaited != latest) {
      return;
    }
    long now = Time.now();
    // A command that the limit cuts short says little about its connection.
    boolean overdue = latest != null && now - latest.sentAt() >= Math.min(patience, Time.SECOND);
    boolean resend = latest == null || (overdue && engine.transport.stalled(latest));
    if (now >= limit) {
      giveUp();
    } else if (resend) {
      send();
    } else {
      wakeAfter(patience);
    }
  }

  private void giveUp() {
    finish(new Reply(null, lastFailure, 0));
  }

  private void finish(Reply reply) {
    Scheduler.cancel(timer);
    engine.calls.remove(this);
    if (latest != null) {
      latest.withdraw(Failure.WITHDRAWN);
    }
    result.complete(reply);
  }
}
