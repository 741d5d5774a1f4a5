package dlock.internal;

import dlock.DistributedLock;
import dlock.DistributedReadWriteLock;
import dlock.DistributedSemaphore;
import dlock.Dlock;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.LockRequest;
import java.time.Duration;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;

/** What the waits and holds of one client share, and its life cycle. */
public final class Engine implements Dlock {
  private static final long OVERTIME = Time.SECOND;
  private static final long WARM_UP = 2_500 * Time.MILLI;

  final long timeout;
  final boolean otherLocksAreBusy;
  final Scheduler scheduler;
  final Callbacks callbacks;
  final Transport transport;
  final Owners owners = new Owners();
  final Inbox inbox = new Inbox(this);
  final Map<String, Acquisition> waiters = new ConcurrentHashMap<>();
  final Map<String, Cleanup> cleanups = new ConcurrentHashMap<>();
  final Set<RenewedHold> holds = ConcurrentHashMap.newKeySet();
  final Set<Call> calls = ConcurrentHashMap.newKeySet();
  final ThreadLocal<ThreadHolds> threadHolds = ThreadLocal.withInitial(ThreadHolds::new);
  final ThreadLocal<Reentries> reentries = ThreadLocal.withInitial(Reentries::new);

  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile boolean stopped;
  private volatile long warmAt;

  public Engine(DlockOptions options, Transport.Factory factory) {
    timeout = options.timeout().toNanos();
    otherLocksAreBusy = options.otherLocksAreBusy();
    scheduler = new Scheduler();
    callbacks = new Callbacks(scheduler);
    transport = factory.create(scheduler, () -> scheduler.after(0, this::onDisconnect));
  }

  @Override
  public LockRequest request(Collection<String> keys) {
    return new Request(this, Terms.of(keys), true);
  }

  @Override
  public DistributedReadWriteLock getReadWriteLock(String key) {
    return new ReadWriteLock(request(key).shared().asLock(), getLock(key));
  }

  @Override
  public DistributedSemaphore getSemaphore(String key, int permits) {
    return new Semaphore(new Request(this, Terms.of(List.of(key)), false).limit(permits));
  }

  @Override
  public void close() {
    if (closed.getAndSet(true)) {
      return;
    }
    holds.forEach(RenewedHold::clientClosed);
    Stream<CompletableFuture<Void>> rounds =
        Stream.concat(
            waiters.values().stream().map(waiter -> waiter.abandon(closedException())),
            cleanups.values().stream().map(cleanup -> cleanup.settled));
    awaitAtMost(OVERTIME, CompletableFuture.allOf(rounds.toArray(CompletableFuture<?>[]::new)));
    stopped = true;
    calls.forEach(Call::abort);
    inbox.close();
    transport.close();
    scheduler.close();
  }

  /** No new hold is given out. */
  boolean isClosed() {
    return closed.get();
  }

  /** No command is sent. */
  boolean isStopped() {
    return stopped;
  }

  static IllegalStateException closedException() {
    return new IllegalStateException("the Dlock is closed");
  }

  /**
   * When a wait must have its last reply. The first waits get longer, because a new JVM can spend
   * more than a second loading the Redis library, and that is not the server's fault.
   */
  long limitOfWait(long deadline) {
    if (warmAt == 0) {
      warmAt = Time.now() + Math.min(WARM_UP, timeout);
    }
    return Math.max(deadline + OVERTIME, warmAt);
  }

  /** Wakes the oldest first, since those with no place will queue in this order. */
  void wakeWaiters() {
    waiters.values().stream()
        .sorted(Comparator.comparingLong(waiter -> waiter.startedAt))
        .forEach(Acquisition::wake);
  }

  private void onDisconnect() {
    inbox.reset();
    wakeWaiters();
  }

  /** Gives background work a moment to finish. It goes on if it needs longer. */
  static void awaitAtMost(long nanos, CompletableFuture<?> work) {
    try {
      work.get(nanos, TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    } catch (ExecutionException | TimeoutException e) {
      // A lease or a closed connection ends whatever is left.
    }
  }

  private record ReadWriteLock(DistributedLock readLock, DistributedLock writeLock)
      implements DistributedReadWriteLock {}

  private record Semaphore(LockRequest request) implements DistributedSemaphore {
    @Override
    public Hold acquire(int permits) throws InterruptedException {
      return request.weight(permits).acquire();
    }

    @Override
    public Hold acquire(int permits, Duration wait) throws InterruptedException {
      return request.weight(permits).acquire(wait);
    }

    @Override
    public Optional<Hold> tryAcquire(int permits) {
      return request.weight(permits).tryAcquire();
    }
  }
}
