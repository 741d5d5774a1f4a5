package dlock.internal;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/**
 * Removes whatever an owner that is finished has on the server. It repeats that until the server
 * has answered and no acquire of the owner can still arrive, or until a minute has passed.
 */
final class Cleanup {
  private static final long FIRST_PAUSE = 50 * Time.MILLI;
  private static final long LONGEST_PAUSE = 2 * Time.SECOND;
  private static final long LIFETIME = 60 * Time.SECOND;

  /** Completes when nothing is left on the server, or when the server could not be told. */
  final CompletableFuture<Void> settled = new CompletableFuture<>();

  private final Engine engine;
  private final List<String> keys;
  private final String owner;
  private final long token;
  private final Unanswered unanswered;
  private final long end = Time.now() + LIFETIME;
  private final SerialExecutor serial = new SerialExecutor();

  private long pause = FIRST_PAUSE;
  private Future<?> timer;
  private boolean running;
  private boolean again;

  /** With a token it releases that hold. With 0 it removes the owner's place and any hold. */
  Cleanup(Engine engine, List<String> keys, String owner, long token, Unanswered unanswered) {
    this.engine = engine;
    this.keys = keys;
    this.owner = owner;
    this.token = token;
    this.unanswered = unanswered;
  }

  Cleanup start() {
    engine.cleanups.put(owner, this);
    unanswered.onReply(this::runNow);
    runNow();
    return this;
  }

  void runNow() {
    serial.execute(this::round);
  }

  private void round() {
    again = running;
    if (running) {
      return;
    }
    running = true;
    Scheduler.cancel(timer);
    boolean last = !unanswered.any();
    // The release waits for the reply to the cancel, since a pool could swap the two.
    CompletableFuture<Boolean> cancelled =
        token == 0 ? send(Command.cancel(keys, owner)) : CompletableFuture.completedFuture(true);
    cancelled
        .thenCompose(answered -> answered ? send(Command.release(keys, owner, token)) : cancelled)
        .thenAcceptAsync(answered -> afterRound(answered, last), serial);
  }

  private CompletableFuture<Boolean> send(Command command) {
    return new Call(engine, command, Time.FOREVER).once().start().thenApply(r -> !r.isTransient());
  }

  private void afterRound(boolean answered, boolean last) {
    running = false;
    if (again && !engine.isStopped()) {
      round();
      return;
    }
    boolean over = (answered && last) || Time.now() >= end || engine.isStopped();
    if (over) {
      engine.cleanups.remove(owner, this);
    } else {
      timer = engine.scheduler.after(pause, this::runNow);
      pause = Math.min(pause * 2, LONGEST_PAUSE);
    }
    // An acquire on another pooled connection can take its place after the cancel.
    if (over || !answered) {
      settled.complete(null);
    }
  }
}
