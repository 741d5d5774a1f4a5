package dlock.internal;

import dlock.Hold;
import dlock.LockLostException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;

/**
 * A hold, with its renewal and the watch on its time. Nothing is sent while its monitor is held,
 * because the Redis library may complete a command while it holds a lock of its own.
 */
final class RenewedHold implements Hold {
  private static final long RETRY = 100 * Time.MILLI;
  private static final long LEAST_PATIENCE = 300 * Time.MILLI;

  private enum State {
    HELD,
    LOST,
    DETACHED,
    CLOSED
  }

  private final Engine engine;
  private final Terms terms;
  private final String owner;
  private final long token;
  private final Unanswered unanswered;
  private final CompletableFuture<LockLostException> lost = new CompletableFuture<>();

  private State state = State.HELD;
  private String lossReason;
  private long validUntil;
  private long renewAt = Time.FOREVER;
  private Call renewal;
  private Future<?> timer;
  private ThreadHolds threadsHolds;

  RenewedHold(Engine engine, Terms terms, String owner, long token, Unanswered unanswered) {
    this.engine = engine;
    this.terms = terms;
    this.owner = owner;
    this.token = token;
    this.unanswered = unanswered;
  }

  /** Starts from a command sent at {@code sentAt}, by which the server granted {@code millis}. */
  synchronized RenewedHold start(long sentAt, long millis) {
    validUntil = Time.validUntil(sentAt, millis);
    if (terms.renews()) {
      renewAt = sentAt + third();
    }
    engine.holds.add(this);
    schedule();
    if (engine.isClosed()) {
      clientClosed();
    }
    return this;
  }

  /** Keeps this hold among those of a thread for as long as it lasts. */
  synchronized void belongTo(ThreadHolds holds) {
    if (state == State.HELD) {
      threadsHolds = holds;
      holds.add(this);
    }
  }

  @Override
  public List<String> keys() {
    return terms.keys();
  }

  @Override
  public String owner() {
    return owner;
  }

  @Override
  public long token() {
    return token;
  }

  @Override
  public synchronized Duration timeLeft() {
    boolean lasts = isHeld() || state == State.DETACHED;
    return Duration.ofNanos(lasts ? Math.max(0, validUntil - Time.now()) : 0);
  }

  @Override
  public CompletionStage<LockLostException> onLost() {
    return lost.minimalCompletionStage();
  }

  @Override
  public Duration renew(Duration lease) {
    extend(run(Command.renew(keys(), owner, token, Time.millis("lease", lease))));
    checkHeld();
    return timeLeft();
  }

  @Override
  public void downgrade() {
    for (String key : keys()) {
      run(Command.downgrade(key, owner, token));
    }
  }

  @Override
  public synchronized void detach() {
    if (isHeld()) {
      end(State.DETACHED);
    } else if (state == State.LOST) {
      state = State.CLOSED;
    }
  }

  @Override
  public void close() {
    boolean held;
    synchronized (this) {
      held = isHeld();
      if (!held && state != State.LOST) {
        return;
      }
      end(State.CLOSED);
    }
    // An acquire that is answered during the release may have run after it, so look first.
    boolean mayReturn = unanswered.any();
    if (!held) {
      cleanUp(mayReturn);
      throw lostException();
    }
    Command release = Command.release(keys(), owner, token);
    Reply reply = new Call(engine, release, Time.FOREVER).start().join();
    if (mayReturn || reply.isTransient()) {
      cleanUp(mayReturn);
    }
    if (reply.notHeld()) {
      throw new LockLostException(Text.lock(keys()) + " was lost before its release");
    }
    if (reply.failure() != null) {
      throw reply.failure().toException(keys());
    }
  }

  /** Releases a hold that nobody was given, with no wait. */
  Cleanup discard() {
    synchronized (this) {
      end(State.CLOSED);
    }
    return cleanUp(unanswered.any());
  }

  synchronized void clientClosed() {
    lose("its Dlock was closed");
  }

  /** Throws unless the hold is open and its time has not run out. */
  synchronized void checkHeld() {
    if (isHeld()) {
      return;
    }
    if (state == State.LOST) {
      throw lostException();
    }
    throw new IllegalStateException("the hold on " + Text.lock(keys()) + " is closed or detached");
  }

  @Override
  public String toString() {
    return "hold on " + Text.lock(keys()) + " with token " + token;
  }

  private Cleanup cleanUp(boolean anyHold) {
    return new Cleanup(engine, keys(), owner, anyHold ? 0 : token, unanswered).start();
  }

  /** Runs a holder's command for the caller, and returns its successful reply. */
  private Reply run(Command command) {
    long deadline;
    synchronized (this) {
      checkHeld();
      deadline = validUntil;
    }
    Reply reply = new Call(engine, command, deadline).start().join();
    loseIfNotHeld(reply);
    checkHeld();
    if (reply.failure() != null) {
      throw reply.failure().toException(keys());
    }
    return reply;
  }

  private void onTimer() {
    Call call;
    synchronized (this) {
      if (!isHeld()) {
        return;
      }
      boolean due = renewal == null && Time.now() >= renewAt;
      if (due) {
        renewal = new Call(engine, Command.renew(keys(), owner, token, terms.lease()), validUntil);
        // A silent connection must be replaced while there is time to renew on another.
        renewal.patience(Math.max(LEAST_PATIENCE, terms.lease() * Time.MILLI / 4));
      }
      call = due ? renewal : null;
      schedule();
    }
    if (call != null) {
      call.start().thenAccept(this::onRenewal);
    }
  }

  private synchronized void onRenewal(Reply reply) {
    renewal = null;
    loseIfNotHeld(reply);
    if (reply.value() != null) {
      renewAt = reply.sentAt() + third();
      extend(reply);
    } else if (isHeld()) {
      renewAt = Time.now() + Math.min(RETRY, third());
      schedule();
    }
  }

  private synchronized void extend(Reply reply) {
    if (isHeld()) {
      validUntil = Math.max(validUntil, Time.validUntil(reply.sentAt(), reply.value()));
      schedule();
    }
  }

  private void schedule() {
    Scheduler.cancel(timer);
    long next = renewal == null ? Math.min(renewAt, validUntil) : validUntil;
    timer = engine.scheduler.at(next, this::onTimer);
  }

  private long third() {
    return terms.lease() * Time.MILLI / 3;
  }

  /** Reads the clock too, so that a late timer cannot make a hold look valid. */
  private boolean isHeld() {
    if (state == State.HELD && Time.now() >= validUntil) {
      lose("its time ran out before it was renewed");
    }
    return state == State.HELD;
  }

  private synchronized void loseIfNotHeld(Reply reply) {
    if (reply.notHeld()) {
      lose("the server no longer has the hold");
    }
  }

  private void lose(String reason) {
    if (state == State.HELD) {
      lossReason = reason;
      end(State.LOST);
      engine.callbacks.execute(() -> lost.complete(lostException()));
    }
  }

  private synchronized LockLostException lostException() {
    return new LockLostException(Text.lock(keys()) + " was lost: " + lossReason);
  }

  private void end(State next) {
    state = next;
    Scheduler.cancel(timer);
    engine.holds.remove(this);
    if (renewal != null) {
      engine.scheduler.after(0, renewal::abort);
    }
    if (threadsHolds != null) {
      threadsHolds.remove(this);
      threadsHolds = null;
    }
  }
}
