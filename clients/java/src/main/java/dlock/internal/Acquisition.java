package dlock.internal;

import dlock.internal.Sessions.Promise;
import dlock.internal.Sessions.Ticket;
import java.util.concurrent.CompletableFuture;

/** One owner's way to a grant. If it gets none, it leaves nothing on the server. */
final class Acquisition {
  /** How long after the end of a wait its outcome may come. */
  private static final long LATENESS = Time.SECOND;

  /** It fails only when the clean-up has been started. Pass a promise on to {@link #take}. */
  final CompletableFuture<Promise> result = new CompletableFuture<>();

  private final Engine engine;
  private final Terms terms;
  private final long[] holding;
  private final String owner;
  private final long waitUntil;
  private final Call<Promise> call;
  private volatile int sends;
  private volatile Ticket ticket;
  private volatile long session;
  private volatile CompletableFuture<?> cleanUp;

  Acquisition(Engine engine, Terms terms, long[] holding, long wait) {
    terms.check();
    this.engine = engine;
    this.terms = terms;
    this.holding = holding;
    owner = engine.owners.next(terms.label());
    waitUntil = Time.now() + wait;
    call = new Call<>(engine.threads, this::ask, this::mayPass);
    call.whenComplete(this::onEnd);
    engine.waits.add(this);
    call.start(wait > 0 ? wait + LATENESS : engine.timeout);
  }

  private CompletableFuture<Promise> ask() {
    if (engine.isClosed()) {
      throw Failure.CLOSED;
    }
    sends++;
    if (call.isDone()) {
      // The clean-up may have been spared, because this request was not counted yet.
      throw Failure.GIVEN_UP;
    }
    if (ticket != null && ticket.sessionId() != 0) {
      session = ticket.sessionId();
    }
    long wait = Time.ceilMillis(Math.max(0, Math.min(waitUntil - Time.now(), Time.YEAR)));
    Command command = Command.acquire(terms, owner, wait, holding).near(session);
    // To ask again renews a grant that has come too late.
    ticket = engine.sessions.ask(command, engine.timeout / 2, terms.lease() * Time.MILLI / 3);
    return ticket;
  }

  private boolean mayPass(Failure failure) {
    // The server ends each wait after a year.
    boolean isEarly = isForeign(failure) || failure.is("GRACE") || failure.is("TIMEOUT");
    return failure.isTemporary() || (isEarly && Time.now() < waitUntil);
  }

  private boolean isForeign(Failure failure) {
    return engine.otherLocksAreBusy && failure.is("WRONGTYPE");
  }

  private boolean mayBeOnItsWay() {
    return sends > 1 || (ticket != null && ticket.wasSlow);
  }

  private void onEnd(Promise promise, Throwable error) {
    engine.waits.remove(this);
    if (error == null) {
      result.complete(promise);
      return;
    }
    Failure failure = Failure.of(error);
    if (mayBeOnItsWay() || (sends > 0 && !failure.isAnswer())) {
      abandon();
    }
    result.completeExceptionally(isForeign(failure) ? Failure.FOREIGN : failure);
  }

  /** Ends the wait, unless it has its result. */
  void end(Failure why) {
    call.completeExceptionally(why);
  }

  /** Ends the wait, and gives back a grant that has come meanwhile. */
  void giveUp() {
    end(Failure.GIVEN_UP);
    result.thenAccept(this::giveBack);
  }

  /** Waits a moment for the clean-up, so that the caller does not meet its own place next time. */
  void linger() {
    if (cleanUp != null) {
      engine.awaitAtMost(Call.LONGEST_PAUSE, cleanUp);
    }
  }

  /** Makes the hold. {@code holder} is null if it belongs to no thread. */
  LeasedHold take(Promise promise, ThreadHolds holder) {
    if (engine.isClosed()) {
      giveBack(promise);
      throw Failure.CLOSED.toException(terms.keys());
    }
    Lease lease = new Lease(engine, terms, owner, promise.value(), mayBeOnItsWay(), holder);
    return lease.start(promise);
  }

  private void giveBack(Promise promise) {
    promise.ticket().cancel(false);
    abandon();
  }

  private void abandon() {
    cleanUp = engine.insistInBackground(Command.abandon(terms.keys(), owner).near(session));
  }
}
