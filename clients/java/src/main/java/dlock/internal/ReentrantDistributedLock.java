package dlock.internal;

import dlock.DeadlockException;
import dlock.DistributedLock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockGraceException;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;

/** The JDK's {@code Lock} over holds. Its state is the thread's, so it has none of its own. */
final class ReentrantDistributedLock implements DistributedLock {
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
