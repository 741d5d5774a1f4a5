package dlock.internal;

import dlock.LockLostException;
import dlock.internal.Sessions.Promise;
import dlock.internal.Sessions.Ticket;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;

/**
 * The part of a hold that the client's timers keep alive: its time, its renewal and its end.
 * Nothing is sent while its monitor is held, since a library may reply under a lock of its own.
 */
final class Lease {
  /** A renewal waits at least this long for its reply, however short the lease is. */
  private static final long LEAST_PATIENCE = 300 * Time.MILLI;

  private enum State {
    HELD,
    LOST,
    DETACHED,
    RELEASED
  }

  final List<String> keys;
  final Map<String, String> names;
  final String owner;
  final long token;

  /** The thread that is inside this hold, or null. */
  final ThreadHolds holder;

  final CompletableFuture<LockLostException> lost = new CompletableFuture<>();

  /** Whether only the holder's thread can release it. */
  volatile boolean isLock;

  private final Engine engine;

  /** Whether a copy of the request could still reach the server. */
  private final boolean mayBeOnItsWay;

  private WeakReference<LeasedHold> handle;
  private State state = State.HELD;
  private String lossReason;
  private long millis;
  private long until;
  private boolean renews;
  private boolean isAtCap;
  private boolean isRenewing;

  /** Whether no session would tell of a loss, so that the server must be asked again. */
  private boolean isUnwatched;

  private volatile Ticket ticket;
  private Future<?> timer;

  Lease(
      Engine engine,
      Terms terms,
      String owner,
      long token,
      boolean mayBeOnItsWay,
      ThreadHolds holder) {
    this.engine = engine;
    this.owner = owner;
    this.token = token;
    this.mayBeOnItsWay = mayBeOnItsWay;
    this.holder = holder;
    keys = terms.keys();
    names = terms.names();
    millis = terms.lease();
    renews = terms.renews();
  }

  synchronized LeasedHold start(Promise promise) {
    LeasedHold hold = new LeasedHold(this);
    handle = new WeakReference<>(hold);
    if (holder != null) {
      holder.add(this);
    }
    until = promise.until();
    ticket = promise.ticket();
    engine.custodian.add(this);
    keep(promise, until);
    if (engine.isClosed()) {
      lose("its Dlock was closed");
    }
    return hold;
  }

  /** Takes in a promise, and listens for the loss of the hold. */
  private synchronized void keep(Promise promise, long promisedUntil) {
    if (!isHeld()) {
      promise.ticket().cancel(false);
      return;
    }
    until = Math.max(until, promisedUntil);
    schedule(isUnwatched ? 0 : until - Time.now() - millis * Time.MILLI * 2 / 3);
    // The server tells only the latest request of a loss.
    if (promise.ticket().number < ticket.number) {
      promise.ticket().cancel(false);
      return;
    }
    if (ticket != promise.ticket()) {
      ticket.cancel(false);
    }
    ticket = promise.ticket();
    ticket.onNews(this::onNews);
  }

  private synchronized void onNews(Failure failure) {
    if (failure.isLoss()) {
      lose(Text.escape(failure.getMessage()));
    } else if (failure.isTemporary()) {
      askAgainAfter(0);
    }
  }

  private synchronized void askAgainAfter(long delay) {
    isUnwatched = true;
    if (isHeld()) {
      schedule(delay);
    }
  }

  /** Sets the timer to the next renewal, or to the end of the lease if that is sooner. */
  private void schedule(long delay) {
    if (timer != null) {
      timer.cancel(false);
    }
    long left = until - Time.now();
    timer = engine.threads.after(mayAsk() ? Math.min(delay, left) : left, this::onTimer);
  }

  private boolean mayAsk() {
    return !isRenewing && (isUnwatched || (renews && !isAtCap));
  }

  private void onTimer() {
    long asked;
    long patience;
    synchronized (this) {
      if (!isHeld() || !mayAsk()) {
        return;
      }
      isRenewing = true;
      isUnwatched = false;
      schedule(0);
      asked = renews && !isAtCap ? millis : 0;
      // A silent connection must be replaced while there is time to renew on another.
      patience = Math.min(engine.timeout / 2, Math.max(LEAST_PATIENCE, millis * Time.MILLI / 4));
    }
    // A check only brings the hold back into a session.
    Command command = asked > 0 ? renewal(asked) : Command.check(keys.get(0), owner, token);
    new Call<>(engine.threads, () -> engine.sessions.ask(near(command), patience, 0), any -> false)
        .start(engine.timeout)
        .whenComplete((promise, error) -> onRenewal(asked, promise, error));
  }

  private synchronized void onRenewal(long asked, Promise promise, Throwable error) {
    isRenewing = false;
    if (error == null) {
      // A renewal that falls short has reached the cap, and no other could add to it.
      isAtCap |= promise.millis() < asked - 2;
      keep(promise, asked > 0 ? promise.until() : until);
    } else if (Failure.of(error).isLoss()) {
      onNews(Failure.of(error));
    } else {
      askAgainAfter(Math.min(Call.LONGEST_PAUSE, millis * Time.MILLI / 10));
    }
  }

  void renew(long leaseMillis) {
    Promise promise = change(() -> renewal(leaseMillis));
    keep(promise, promise.until());
    checkHeld();
  }

  /** Lets the terms of a re-entry lengthen the hold. */
  void widen(Terms terms) {
    synchronized (this) {
      if (renews && terms.lease() <= millis) {
        return;
      }
    }
    renew(terms.lease());
    synchronized (this) {
      if (terms.renews()) {
        renews = true;
        millis = terms.lease();
        askAgainAfter(0);
      }
    }
  }

  void downgrade() {
    for (String key : keys) {
      Promise promise = change(() -> Command.downgrade(key, owner, token));
      if (keys.size() == 1) {
        keep(promise, promise.until());
      } else {
        // The session now knows that key by this request, so all are brought under one again.
        promise.ticket().cancel(false);
        askAgainAfter(0);
      }
    }
    checkHeld();
  }

  private Promise change(Supplier<Command> command) {
    checkHeld();
    try {
      return engine.askAsHolder(() -> near(command.get()));
    } catch (Failure failure) {
      onNews(failure);
      checkHeld();
      throw failure.toException(keys);
    }
  }

  synchronized void detach() {
    end(isHeld() ? State.DETACHED : state == State.LOST ? State.RELEASED : state);
  }

  /** Releases a lost hold too, since a revoked one still has its lock. */
  void release() {
    if (!markReleased()) {
      return;
    }
    Failure failure = null;
    try {
      Object reply = engine.insist(releaseCommand(), engine.timeout).await();
      if (reply instanceof List<?> depths && depths.contains(null)) {
        failure = Failure.reply("NOTHELD one of the keys was no longer held");
      }
    } catch (Failure e) {
      failure = e;
    }
    if (mayBeOnItsWay || (failure != null && (failure.isTemporary() || !failure.isAnswer()))) {
      cleanUp();
    }
    if (lossReason != null) {
      throw lostException();
    }
    if (failure != null) {
      throw failure.isLoss()
          ? new LockLostException(Text.lock(keys) + " was lost before its release")
          : failure.toException(keys);
    }
  }

  void releaseInBackground() {
    if (markReleased()) {
      cleanUp();
    }
  }

  private synchronized boolean markReleased() {
    boolean isOwed = isHeld() || state == State.LOST;
    if (isOwed) {
      end(State.RELEASED);
    }
    return isOwed;
  }

  private void cleanUp() {
    Command last = mayBeOnItsWay ? near(Command.abandon(keys, owner)) : releaseCommand();
    engine.insistInBackground(last);
  }

  private Command renewal(long leaseMillis) {
    return Command.renew(keys, owner, token, leaseMillis);
  }

  private Command releaseCommand() {
    return near(Command.release(keys, owner, token));
  }

  private Command near(Command command) {
    return command.near(ticket.sessionId());
  }

  /** Reads the clock too, so that a late timer cannot make a hold look valid. */
  synchronized boolean isHeld() {
    if (state == State.HELD && hasRunOut()) {
      lose("its time ran out before it was renewed");
    }
    return state == State.HELD;
  }

  synchronized void checkHeld() {
    if (!isHeld()) {
      throw state == State.LOST
          ? lostException()
          : new IllegalStateException("the hold on " + Text.lock(keys) + " is closed or detached");
    }
  }

  synchronized long nanosLeft() {
    return isHeld() || state == State.DETACHED ? Math.max(0, until - Time.now()) : 0;
  }

  synchronized boolean hasRunOut() {
    return Time.now() >= until;
  }

  synchronized boolean renews() {
    return renews;
  }

  synchronized boolean isUnreachable() {
    return handle.refersTo(null);
  }

  synchronized void lose(String reason) {
    if (state == State.HELD) {
      lossReason = reason;
      end(State.LOST);
      engine.callbacks.execute(() -> lost.complete(lostException()));
    }
  }

  private synchronized LockLostException lostException() {
    return new LockLostException(Text.lock(keys) + " was lost: " + lossReason);
  }

  private void end(State next) {
    if (state == State.HELD) {
      if (timer != null) {
        timer.cancel(false);
      }
      ticket.cancel(false);
      if (holder != null) {
        holder.remove(this);
      }
    }
    state = next;
    if (next != State.LOST) {
      engine.custodian.remove(this);
    }
  }
}
