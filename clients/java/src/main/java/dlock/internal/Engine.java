package dlock.internal;

import dlock.DistributedLock;
import dlock.DistributedReadWriteLock;
import dlock.DistributedSemaphore;
import dlock.Dlock;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.LockRequest;
import dlock.LockStatus;
import dlock.internal.Sessions.Promise;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;

/** What the waits and holds of one client share, and its life cycle. */
public final class Engine implements Dlock {
  /** How long a command may be on its way. */
  private static final long LONGEST_DELAY = 60 * Time.SECOND;

  final long timeout;
  final boolean otherLocksAreBusy;
  final Transport transport;
  final Threads threads = new Threads();
  final Owners owners = new Owners();
  final Sessions sessions = new Sessions(this);
  final Custodian custodian = new Custodian(this);
  final Set<Acquisition> waits = ConcurrentHashMap.newKeySet();

  /** It grows, so that a callback which blocks cannot keep a holder from hearing of a loss. */
  final Workers callbacks = new Workers(threads, 2, 256);

  /** The commands that end holds and waits, with their limits. They go on after the close. */
  private final Map<Call<Object>, Long> errands = new ConcurrentHashMap<>();

  private final UnaryOperator<String> actualKey;
  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile boolean isDrained;

  /** The transport does not connect until it is used. */
  public Engine(DlockOptions options, Function<Threads, Transport> newTransport) {
    this(options, newTransport, UnaryOperator.identity());
  }

  /** {@code actualKey} gives the server's key for a user's, on the thread that names it. */
  public Engine(
      DlockOptions options,
      Function<Threads, Transport> newTransport,
      UnaryOperator<String> actualKey) {
    this.actualKey = actualKey;
    timeout = options.timeout().toNanos();
    otherLocksAreBusy = options.otherLocksAreBusy();
    transport = newTransport.apply(threads);
  }

  @Override
  public LockRequest request(Collection<String> keys) {
    return new Request(this, Terms.of(keys, actualKey), true);
  }

  @Override
  public DistributedReadWriteLock getReadWriteLock(String key) {
    return new ReadWriteLock(request(key).shared().asLock(), getLock(key));
  }

  @Override
  public DistributedSemaphore getSemaphore(String key, int permits) {
    Terms terms = Terms.of(List.of(key), actualKey);
    return new Semaphore(new Request(this, terms, false).limit(permits));
  }

  @Override
  public LockStatus inspect(String key) {
    String actual = actualKey.apply(Objects.requireNonNull(key, "key"));
    try {
      return Info.status(this, actual);
    } catch (Failure failure) {
      throw failure.toException(List.of(actual));
    }
  }

  @Override
  public void close() {
    if (closed.getAndSet(true)) {
      return;
    }
    custodian.close();
    waits.forEach(wait -> wait.end(Failure.CLOSED));
    sessions.wakeUpCalls().forEach(poll -> insist(poll, Call.LONGEST_PAUSE));
    awaitErrands();
    isDrained = true;
    errands.forEach(
        (call, limit) -> {
          if (limit == LONGEST_DELAY) {
            call.completeExceptionally(Failure.CLOSED);
          }
        });
    disconnectIfDone();
    try {
      threads.dismiss(Time.now() + Call.LONGEST_PAUSE);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Counts the holds that are neither released nor run out. */
  public int holdCount() {
    return custodian.count();
  }

  public int waitCount() {
    return waits.size();
  }

  /** Whether every hold has ended, and its release has been answered. */
  public boolean isSettled() {
    return holdCount() == 0 && errands.isEmpty();
  }

  boolean isClosed() {
    return closed.get();
  }

  CompletableFuture<Object> send(Command command, long limit) {
    return limited(() -> transport.send(command), limit);
  }

  /** Returns a reply that comes or fails in time, whatever the transport does. */
  CompletableFuture<Object> limited(Supplier<CompletableFuture<Object>> sending, long limit) {
    try {
      CompletableFuture<Object> reply = sending.get();
      Future<?> timer = threads.after(limit, () -> reply.completeExceptionally(Failure.OVERDUE));
      // To cancel this stage leaves the limit running, by which a transport finds a dead server.
      return reply.whenComplete((value, error) -> timer.cancel(false));
    } catch (Throwable e) {
      return CompletableFuture.failedFuture(Failure.of(e));
    }
  }

  /** Resends a command outside a session until it has a reply. It throws a {@link Failure}. */
  Object call(Command command) {
    return persist(() -> send(command, timeout / 2));
  }

  /** Asks until a holder's command has an outcome. It throws nothing but a {@link Failure}. */
  Promise askAsHolder(Supplier<Command> command) {
    return persist(() -> sessions.ask(command.get(), timeout / 2, 0));
  }

  private <T> T persist(Supplier<CompletableFuture<T>> sending) {
    Supplier<CompletableFuture<T>> attempt =
        () -> {
          if (isClosed()) {
            throw Failure.CLOSED;
          }
          return sending.get();
        };
    return new Call<>(threads, attempt, Failure::isTemporary).start(timeout).await();
  }

  /** Resends a command until it has a reply, or the time is over. */
  Call<Object> insist(Command command, long limit) {
    Call<Object> call = new Call<>(threads, () -> send(command, timeout / 2), Failure::isTemporary);
    errands.put(call, limit);
    call.whenComplete(
        (reply, error) -> {
          errands.remove(call);
          disconnectIfDone();
        });
    return call.start(limit, timeout / 2);
  }

  /** If this fails, a hold that is left runs out by itself. */
  Call<Object> insistInBackground(Command command) {
    return insist(command, isDrained ? timeout : LONGEST_DELAY);
  }

  void awaitErrands() {
    CompletableFuture<?>[] calls = errands.keySet().toArray(CompletableFuture<?>[]::new);
    awaitAtMost(Time.SECOND, CompletableFuture.allOf(calls));
  }

  private void disconnectIfDone() {
    if (isDrained && errands.isEmpty()) {
      transport.disconnect();
    }
  }

  /** Gives background work a moment to finish, even if this thread is interrupted. */
  void awaitAtMost(long nanos, CompletableFuture<?> work) {
    CompletableFuture<?> ended = work.handle((value, error) -> null);
    Future<?> timer = threads.after(nanos, () -> ended.complete(null));
    ended.join();
    timer.cancel(false);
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
