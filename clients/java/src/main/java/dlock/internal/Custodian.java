package dlock.internal;

import java.lang.System.Logger.Level;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;

/**
 * Ends the holds that their holders can no longer end. It leaves alone those with no renewal, which
 * may be meant to run out. When nothing is held, it has no timer and no shutdown hook, either of
 * which would keep an application's class loader alive. So would a {@code ThreadLocal}.
 */
final class Custodian {
  private final Engine engine;

  /** The leases that the server may still have, even if they are lost. */
  private final Set<Lease> leases = ConcurrentHashMap.newKeySet();

  private final Map<Thread, ThreadHolds> holders = new ConcurrentHashMap<>();
  private volatile boolean isOnDuty;
  private Future<?> timer;
  private Thread hook;

  Custodian(Engine engine) {
    this.engine = engine;
  }

  ThreadHolds currentThread() {
    ThreadHolds holds = holders.get(Thread.currentThread());
    if (holds == null) {
      holds = holders.computeIfAbsent(Thread.currentThread(), ThreadHolds::new);
      goOnDuty();
    }
    return holds;
  }

  void add(Lease lease) {
    leases.add(lease);
    goOnDuty();
  }

  void remove(Lease lease) {
    leases.remove(lease);
  }

  int count() {
    return leases.size();
  }

  void close() {
    leases.forEach(lease -> lease.lose("its Dlock was closed"));
    sweep();
  }

  private void goOnDuty() {
    if (!isOnDuty) {
      updateDuty(true);
    }
  }

  private synchronized void updateDuty(boolean isWanted) {
    // It is false first, so that a lease which is added now is either seen here or comes here.
    isOnDuty = false;
    isOnDuty = (isWanted && !engine.isClosed()) || !leases.isEmpty();
    if (timer != null) {
      timer.cancel(false);
    }
    // Only the earliest timer wakes the timer thread. While this one runs, those of an acquire and
    // a release are later, which saves their context switches.
    timer = isOnDuty ? engine.threads.after(Time.SECOND, this::sweep) : null;
    try {
      if (isOnDuty && hook == null) {
        hook = Threads.daemon(this::onExit, "dlock-exit");
        Runtime.getRuntime().addShutdownHook(hook);
      } else if (!isOnDuty && hook != null) {
        Runtime.getRuntime().removeShutdownHook(hook);
        hook = null;
      }
    } catch (IllegalStateException | SecurityException e) {
      // The JVM is exiting already, or allows no hooks.
    }
  }

  private void sweep() {
    holders.keySet().removeIf(thread -> !thread.isAlive());
    for (Lease lease : leases) {
      if (!lease.isHeld() && lease.hasRunOut()) {
        leases.remove(lease);
      } else if (lease.renews() && lease.isLock && !lease.holder.thread.isAlive()) {
        lease.releaseInBackground();
        warn(lease, "is released, because its thread ended without unlocking it");
      } else if (lease.renews() && lease.isUnreachable() && lease.isHeld()) {
        // Its code may still be running, so it is left to run out.
        lease.lose("nothing refers to its Hold, so nobody could close it");
        warn(lease, "is no longer renewed, because its Hold was dropped without being closed");
      }
    }
    updateDuty(false);
  }

  /** A logger can block, which the timer thread must not. */
  private void warn(Lease lease, String what) {
    Runnable log =
        () -> System.getLogger("dlock").log(Level.WARNING, Text.lock(lease.keys) + " " + what);
    CompletableFuture.runAsync(log, engine.callbacks);
  }

  /** A hold may have been passed to another thread, so the whole program must have stopped. */
  private void onExit() {
    List<Lease> left =
        leases.stream()
            .filter(lease -> lease.holder != null && lease.renews())
            .filter(lease -> !lease.holder.thread.isAlive() || isExiting(lease.holder.thread))
            .toList();
    long deadline = Time.now() + Time.SECOND;
    while (!left.isEmpty() && Time.now() < deadline) {
      if (Thread.getAllStackTraces().keySet().stream().allMatch(Custodian::isOutOfTheWay)) {
        left.forEach(Lease::releaseInBackground);
        break;
      }
      LockSupport.parkNanos(10 * Time.MILLI);
    }
    engine.awaitErrands();
  }

  /** The thread that runs the shutdown hooks waits only when it has started them all. */
  private static boolean isOutOfTheWay(Thread thread) {
    return isExiting(thread) ? thread.getState() != Thread.State.RUNNABLE : thread.isDaemon();
  }

  private static boolean isExiting(Thread thread) {
    return Arrays.stream(thread.getStackTrace())
        .anyMatch(frame -> frame.getClassName().equals("java.lang.Shutdown"));
  }
}
