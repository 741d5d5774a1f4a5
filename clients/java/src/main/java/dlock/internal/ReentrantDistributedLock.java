package dlock.internal;

import dlock.DeadlockException;
import dlock.DistributedLock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockGraceException;
import dlock.LockStatus.Holder;
import java.time.Duration;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;

/** The JDK's {@code Lock} over holds. Its state is the thread's, so it has none of its own. */
final class ReentrantDistributedLock implements DistributedLock {
  /** What Redis's {@code PTTL}, and so Redisson, gives for a key that does not exist. */
  private static final long NOT_LOCKED = -2;

  private interface Waiting<E extends Exception> {
    LeasedHold await(Request request, long wait) throws E;
  }

  private final Engine engine;
  private final Terms terms;

  ReentrantDistributedLock(Engine engine, Terms terms) {
    this.engine = engine;
    this.terms = terms;
  }

  @Override
  public void lock() {
    enter(Time.FOREVER, Request::awaitUninterruptibly);
  }

  @Override
  public void lock(long lease, TimeUnit unit) {
    withFixedLease(lease, unit).lock();
  }

  @Override
  public boolean tryLock(long wait, long lease, TimeUnit unit) throws InterruptedException {
    return withFixedLease(lease, unit).tryLock(wait, unit);
  }

  private DistributedLock withFixedLease(long lease, TimeUnit unit) {
    if (lease <= 0) {
      return this;
    }
    Duration time = Duration.ofNanos(unit.toNanos(lease));
    return new Request(engine, terms, true).lease(time).renewInBackground(false).asLock();
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    checkInterrupt();
    enter(Time.FOREVER, Request::await);
  }

  @Override
  public boolean tryLock() {
    return tryEnter(0, Request::awaitUninterruptibly);
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    checkInterrupt();
    return tryEnter(Math.max(0, Math.min(unit.toNanos(time), Time.FOREVER)), Request::await);
  }

  private static void checkInterrupt() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
  }

  private <E extends Exception> boolean tryEnter(long wait, Waiting<E> waiting) throws E {
    try {
      enter(wait, waiting);
      return true;
    } catch (LockBusyException | LockGraceException e) {
      return false;
    }
  }

  private <E extends Exception> void enter(long wait, Waiting<E> waiting) throws E {
    Reentries reentries = reentries();
    List<String> missing = reentries.missing(terms.keys());
    if (!terms.shared() && reentries.sharesAny(terms.keys())) {
      String text = Text.lock(terms.keys()) + ": this thread would wait for its own read lock";
      throw wait == 0 ? new LockBusyException(text) : new DeadlockException(text);
    }
    if (missing.size() < terms.keys().size()) {
      reentries.holds(terms.keys()).forEach(hold -> hold.lease.widen(terms));
    }
    if (!missing.isEmpty()) {
      LeasedHold hold = waiting.await(new Request(engine, terms.withKeys(missing), true), wait);
      hold.lease.isLock = true;
      reentries.add(hold, terms.shared());
    }
    reentries.enter(terms.keys(), terms.shared());
  }

  @Override
  public void unlock() {
    checkLocked();
    reentries().exit(terms.keys(), terms.shared());
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a distributed lock has no conditions");
  }

  @Override
  public Hold hold() {
    checkLocked();
    return Collections.max(reentries().holds(terms.keys()), Comparator.comparingLong(Hold::token));
  }

  @Override
  public boolean isHeldByCurrentThread() {
    return getHoldCount() > 0;
  }

  @Override
  public int getHoldCount() {
    Reentries reentries = reentries();
    return reentries.admitLoss(terms.keys()) ? 0 : reentries.count(terms.keys(), terms.shared());
  }

  @Override
  public boolean isLocked() {
    try {
      return terms.keys().stream().anyMatch(key -> !holders(key).isEmpty());
    } catch (Failure failure) {
      if (engine.otherLocksAreBusy && failure.is("WRONGTYPE")) {
        return true;
      }
      throw failure.toException(terms.keys());
    }
  }

  @Override
  public long remainTimeToLive() {
    try {
      return terms.keys().stream()
          .flatMap(key -> holders(key).stream())
          .mapToLong(holder -> holder.timeLeft().toMillis())
          .max()
          .orElse(NOT_LOCKED);
    } catch (Failure failure) {
      throw failure.toException(terms.keys());
    }
  }

  @Override
  public boolean forceUnlock() {
    try {
      // All are listed first, because a holder that is told may pass its other keys on at once.
      List<Command> revocations =
          terms.keys().stream()
              .flatMap(key -> holders(key).stream().map(it -> Command.revoke(key, it.token())))
              .toList();
      revocations.forEach(engine::call);
      return !revocations.isEmpty();
    } catch (Failure failure) {
      throw failure.toException(terms.keys());
    }
  }

  private List<Holder> holders(String key) {
    return Info.holders(engine, key, terms.shared());
  }

  @Override
  public String toString() {
    return (terms.shared() ? "shared " : "") + Text.lock(terms.keys());
  }

  private Reentries reentries() {
    return engine.custodian.currentThread().reentries;
  }

  private void checkLocked() {
    if (reentries().count(terms.keys(), terms.shared()) == 0) {
      throw new IllegalMonitorStateException("this thread has not locked " + this);
    }
  }
}
