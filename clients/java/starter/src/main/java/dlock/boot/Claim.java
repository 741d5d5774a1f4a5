package dlock.boot;

import dlock.Dlock;
import dlock.DlockException;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockGraceException;
import dlock.LockLostException;
import dlock.LockRequest;
import dlock.internal.Threads;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.util.Assert;

/**
 * The keys of one call. It borrows those that the calls and transactions around it have, and takes
 * a hold on the rest. The hold ends with its last user: the call, a transaction or a borrower.
 */
final class Claim {
  private static final Log LOG = LogFactory.getLog(WithLock.class);

  /** A release blocks, and the thread that ends asynchronous work may be the Redis client's own. */
  private static final Executor RELEASES =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          1,
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          task -> Threads.daemon(task, "dlock-release"));

  private final LockedMethod method;
  private final Timings timings;
  private final Set<String> ownKeys;
  private final List<Claim> lenders = new ArrayList<>();
  private final AtomicInteger users = new AtomicInteger(1);

  /** It is null if every key is borrowed. */
  private final LockRequest request;

  private volatile CompletableFuture<Hold> wait;
  private volatile Hold hold;
  private volatile long since = System.nanoTime();
  private volatile boolean hasCommitted;

  Claim(Dlock dlock, Timings timings, LockedMethod method, Object[] arguments, List<Claim> around) {
    this.method = method;
    this.timings = timings;
    ownKeys = new LinkedHashSet<>(method.keys.texts(arguments));
    Assert.notEmpty(ownKeys, () -> "The @WithLock of " + method.name + " gives no key.");
    for (Claim other : around) {
      if (other.method.covers(method)
          && ownKeys.stream().anyMatch(other.ownKeys::contains)
          && other.retain()) {
        lenders.add(other);
        ownKeys.removeAll(other.ownKeys);
      }
    }
    try {
      request = ownKeys.isEmpty() ? null : method.withTerms(dlock.request(ownKeys), arguments);
    } catch (RuntimeException e) {
      release();
      throw e;
    }
  }

  /** Waits on this thread. The hold is the thread's own only if the work ends on it. */
  void acquire() {
    if (request == null) {
      return;
    }
    try {
      boolean isThreadBound = method.completion == Completion.ON_RETURN;
      take(isThreadBound ? request.acquire(method.waitFor) : startWait().get());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw failed(new DlockException("The wait of " + method.name + " was interrupted.", e));
    } catch (ExecutionException e) {
      throw failed(e.getCause());
    } catch (RuntimeException e) {
      throw failed(e);
    }
  }

  /** Waits with no thread. To release the claim gives up the wait. */
  CompletableFuture<Void> acquireAsync() {
    if (request == null) {
      return CompletableFuture.completedFuture(null);
    }
    return startWait()
        .handle(
            (granted, error) -> {
              if (error == null) {
                take(granted);
              } else if (!wait.isCancelled()) {
                throw failed(error);
              }
              return null;
            });
  }

  private CompletableFuture<Hold> startWait() {
    wait = request.acquireAsync(method.waitFor);
    return wait;
  }

  private void take(Hold granted) {
    hold = granted;
    record("dlock.wait", "granted");
  }

  private RuntimeException failed(Throwable error) {
    boolean isBusy = error instanceof LockBusyException || error instanceof LockGraceException;
    record("dlock.wait", isBusy ? "busy" : "failed");
    return error instanceof RuntimeException e ? e : new DlockException(error.toString(), error);
  }

  private void record(String meter, String outcome) {
    long start = since;
    since = System.nanoTime();
    timings.record(meter, method.name, outcome, since - start);
  }

  boolean hasOwnHold() {
    return request != null;
  }

  Hold hold() {
    return hasOwnHold() ? hold : lenders.get(0).hold;
  }

  private Stream<Claim> holders() {
    return Stream.concat(lenders.stream(), hasOwnHold() ? Stream.of(this) : Stream.empty());
  }

  /** Completes when any of the keys is lost. */
  CompletableFuture<Object> onLost() {
    return CompletableFuture.anyOf(
        holders()
            .map(claim -> claim.hold.onLost().toCompletableFuture())
            .toArray(CompletableFuture<?>[]::new));
  }

  void checkHeld() {
    for (Claim claim : holders().toList()) {
      if (claim.hold.timeLeft().isZero()) {
        throw new LockLostException("the " + claim.hold + " was lost");
      }
    }
  }

  void noteCommit() {
    holders().forEach(claim -> claim.hasCommitted = true);
  }

  /** Adds a user, unless the last one has gone. */
  boolean retain() {
    return users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  /** Removes a user. It throws if that ends a lost hold, unless work was committed under it. */
  void release() {
    if (users.decrementAndGet() > 0) {
      return;
    }
    try {
      if (wait != null && !wait.cancel(false) && !wait.isCompletedExceptionally()) {
        close(wait.join());
      } else if (hold != null) {
        close(hold);
      }
    } finally {
      lenders.forEach(Claim::releaseQuietly);
    }
  }

  private void close(Hold granted) {
    try {
      granted.close();
    } catch (LockLostException e) {
      record("dlock.hold", "lost");
      // An exception would tell the caller that the commit had failed.
      if (!hasCommitted) {
        throw e;
      }
      LOG.warn("After " + method.name + " had committed, " + e.getMessage());
      return;
    } catch (DlockException e) {
      LOG.warn("The release after " + method.name + " is not confirmed: " + e.getMessage());
    }
    record("dlock.hold", "released");
  }

  /** For work that has its outcome already, which a loss must not hide. */
  void releaseQuietly() {
    try {
      release();
    } catch (LockLostException e) {
      LOG.warn("In " + method.name + ", " + e.getMessage());
    }
  }

  CompletableFuture<Void> releaseAsync(boolean isQuiet) {
    return CompletableFuture.runAsync(isQuiet ? this::releaseQuietly : this::release, RELEASES);
  }
}
