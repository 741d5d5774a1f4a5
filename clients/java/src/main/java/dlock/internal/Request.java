package dlock.internal;

import dlock.DistributedLock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockLostException;
import dlock.LockRequest;
import dlock.internal.Sessions.Promise;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/** Terms, and the ways to wait for an acquisition of them: blocking or with a future. */
final class Request implements LockRequest {
  private static final int LONGEST_LABEL = 128;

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
  public LockRequest label(String label) {
    int length = label.getBytes(StandardCharsets.UTF_8).length;
    if (length > LONGEST_LABEL) {
      throw new IllegalArgumentException(
          "a label has at most " + LONGEST_LABEL + " bytes, but this has " + length);
    }
    return with(terms.withLabel(label));
  }

  @Override
  public Hold acquire() throws InterruptedException {
    return await(Time.FOREVER);
  }

  @Override
  public Hold acquire(Duration wait) throws InterruptedException {
    return await(Time.waitNanos(wait));
  }

  @Override
  public Optional<Hold> tryAcquire() {
    try {
      return Optional.of(awaitUninterruptibly(0));
    } catch (LockBusyException e) {
      return Optional.empty();
    }
  }

  @Override
  public CompletableFuture<Hold> acquireAsync(Duration wait) {
    // The caller goes on and may release its holds meanwhile, so none of them is named.
    var acquisition = new Acquisition(engine, terms, ThreadHolds.NONE, Time.waitNanos(wait));
    CompletableFuture<Hold> future = new CompletableFuture<>();
    future.whenComplete((hold, error) -> acquisition.end(Failure.GIVEN_UP));
    acquisition.result.whenCompleteAsync(
        (promise, error) -> {
          try {
            if (error != null) {
              throw Failure.of(error).toException(terms.keys());
            }
            LeasedHold hold = acquisition.take(promise, null);
            if (!future.complete(hold)) {
              hold.lease.releaseInBackground();
            }
          } catch (Throwable e) {
            future.completeExceptionally(e);
          }
        },
        engine.callbacks);
    return future;
  }

  @Override
  public Hold resume(String owner, long token) {
    if (owner.isEmpty() || token <= 0) {
      throw new IllegalArgumentException("a hold has an owner and a token above 0");
    }
    try {
      Promise promise =
          engine.askAsHolder(() -> Command.renew(terms.keys(), owner, token, terms.lease()));
      return new Lease(engine, terms, owner, token, false, null).start(promise);
    } catch (Failure failure) {
      throw failure.isLoss()
          ? new LockLostException(Text.lock(terms.keys()) + " has no hold with token " + token)
          : failure.toException(terms.keys());
    }
  }

  @Override
  public DistributedLock asLock() {
    terms.check();
    return new ReentrantDistributedLock(engine, terms);
  }

  LeasedHold await(long wait) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    ThreadHolds holds = engine.custodian.currentThread();
    Acquisition acquisition = new Acquisition(engine, terms, holds.tokens(), wait);
    try {
      return acquisition.take(acquisition.result.get(), threadBound ? holds : null);
    } catch (ExecutionException e) {
      throw explain(acquisition, Failure.of(e.getCause()));
    } catch (InterruptedException e) {
      acquisition.giveUp();
      acquisition.linger();
      throw e;
    }
  }

  /** An interrupt stays set, and does not cost the place. */
  LeasedHold awaitUninterruptibly(long wait) {
    ThreadHolds holds = engine.custodian.currentThread();
    Acquisition acquisition = new Acquisition(engine, terms, holds.tokens(), wait);
    try {
      return acquisition.take(acquisition.result.join(), threadBound ? holds : null);
    } catch (CompletionException e) {
      throw explain(acquisition, Failure.of(e));
    }
  }

  private RuntimeException explain(Acquisition acquisition, Failure failure) {
    // In these two cases, the time limit has passed already.
    if (!failure.isBusy() && !failure.isTemporary()) {
      acquisition.linger();
    }
    return failure.toException(terms.keys());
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
