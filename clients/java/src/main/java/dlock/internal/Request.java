package dlock.internal;

import dlock.DistributedLock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockLostException;
import dlock.LockRequest;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/** Terms, and the ways to wait for an acquisition of them: blocking or with a future. */
final class Request implements LockRequest {
  /** How long an interrupted thread lingers, so that it does not meet its own place next time. */
  private static final long LINGER = 250 * Time.MILLI;

  private final Engine engine;
  private final Terms terms;

  /** Whether a hold that a thread waited for is that thread's to release. */
  private final boolean threadBound;

  Request(Engine engine, Terms terms, boolean threadBound) {
    this.engine = engine;
    this.terms = terms;
    this.threadBound = threadBound;
  }

  @Override
  public LockRequest lease(Duration lease) {
    return with(terms.withLease(Time.millis("lease", lease)));
  }

  @Override
  public LockRequest maxHold(Duration maxHold) {
    return with(terms.withMaxHold(Time.millis("maxHold", maxHold)));
  }

  @Override
  public LockRequest minHold(Duration minHold) {
    return with(terms.withMinHold(minHold.isZero() ? 0 : Time.millis("minHold", minHold)));
  }

  @Override
  public LockRequest shared() {
    return with(terms.withShared());
  }

  @Override
  public LockRequest limit(int limit) {
    return with(terms.withLimit(positive("limit", limit)));
  }

  @Override
  public LockRequest weight(int weight) {
    return with(terms.withWeight(positive("weight", weight)));
  }

  @Override
  public LockRequest renewInBackground(boolean renew) {
    return with(terms.withRenewal(renew));
  }

  @Override
  public Hold acquire() throws InterruptedException {
    return orBusy(await(Time.FOREVER));
  }

  @Override
  public Hold acquire(Duration wait) throws InterruptedException {
    return orBusy(await(Time.waitNanos(wait)));
  }

  @Override
  public Optional<Hold> tryAcquire() {
    return Optional.ofNullable(awaitUninterruptibly(0));
  }

  @Override
  public CompletableFuture<Hold> acquireAsync(Duration wait) {
    // The caller goes on and may release its holds meanwhile, so none of them is named.
    var acquisition = new Acquisition(engine, terms, ThreadHolds.NONE, Time.waitNanos(wait));
    CompletableFuture<Hold> future = new CompletableFuture<>();
    acquisition.result.whenCompleteAsync(
        (hold, error) -> {
          if (hold == null) {
            future.completeExceptionally(error == null ? busy() : error);
          } else if (!future.complete(hold)) {
            hold.discard();
          }
        },
        engine.callbacks);
    future.whenComplete(
        (hold, error) -> {
          if (!acquisition.result.isDone()) {
            acquisition.abandon(new CancellationException());
          }
        });
    acquisition.start();
    return future;
  }

  @Override
  public Hold resume(String owner, long token) {
    if (owner.isEmpty() || token <= 0) {
      throw new IllegalArgumentException("a hold has an owner and a token above 0");
    }
    if (engine.isClosed()) {
      throw Engine.closedException();
    }
    Command renew = Command.renew(terms.keys(), owner, token, terms.lease());
    Reply reply = new Call(engine, renew, Time.FOREVER).start().join();
    if (reply.notHeld()) {
      throw new LockLostException(Text.lock(terms.keys()) + " has no hold with token " + token);
    }
    if (reply.failure() != null) {
      throw reply.failure().toException(terms.keys());
    }
    RenewedHold hold = new RenewedHold(engine, terms, owner, token, new Unanswered());
    hold.start(reply.sentAt(), reply.value()).checkHeld();
    return hold;
  }

  @Override
  public DistributedLock asLock() {
    terms.check();
    return new ReentrantDistributedLock(engine, terms);
  }

  /** Returns null if the lock is busy. */
  RenewedHold await(long wait) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    ThreadHolds holds = engine.threadHolds.get();
    Acquisition acquisition = new Acquisition(engine, terms, holds.tokens(), wait).start();
    try {
      return bind(acquisition.result.get(), holds);
    } catch (ExecutionException e) {
      throw onThisThread(e.getCause());
    } catch (InterruptedException e) {
      CompletableFuture<Void> told = acquisition.abandon(new CancellationException());
      Engine.awaitAtMost(
          LINGER,
          acquisition
              .result
              .handle((hold, error) -> hold == null ? told : hold.discard().settled)
              .thenCompose(round -> round));
      throw e;
    }
  }

  /** Returns null if the lock is busy. An interrupt stays set, and does not cost the place. */
  RenewedHold awaitUninterruptibly(long wait) {
    ThreadHolds holds = engine.threadHolds.get();
    Acquisition acquisition = new Acquisition(engine, terms, holds.tokens(), wait).start();
    try {
      return bind(acquisition.result.join(), holds);
    } catch (CompletionException e) {
      throw onThisThread(e.getCause());
    }
  }

  private RenewedHold bind(RenewedHold hold, ThreadHolds holds) {
    if (hold != null && threadBound) {
      hold.belongTo(holds);
    }
    return hold;
  }

  /** The stack of the I/O thread that made the exception would tell the user nothing. */
  private static RuntimeException onThisThread(Throwable failure) {
    return (RuntimeException) failure.fillInStackTrace();
  }

  private Hold orBusy(Hold hold) {
    if (hold == null) {
      throw busy();
    }
    return hold;
  }

  private LockBusyException busy() {
    return new LockBusyException(Text.lock(terms.keys()) + " is busy");
  }

  private Request with(Terms changed) {
    return new Request(engine, changed, threadBound);
  }

  private static int positive(String name, int value) {
    if (value < 1) {
      throw new IllegalArgumentException(name + " must be at least 1, but is " + value);
    }
    return value;
  }
}
