package dlock.internal;

import java.util.UUID;

/** The one subscription on which all the waits of a client hear of their grants. */
final class Inbox {
  enum State {
    READY,
    /** It is being made. Every waiter is woken when that succeeds, fails or takes too long. */
    PENDING,
    /** There is none for now, so waiters poll. */
    ABSENT
  }

  private static final long SLOW = 2 * Time.SECOND;
  private static final long AFTER_FAILURE = 250 * Time.MILLI;
  private static final long AFTER_REFUSAL = 60 * Time.SECOND;
  private static final long MESSAGE_DELAY = 500 * Time.MILLI;

  final String channel = "dlock:" + UUID.randomUUID();

  private final Engine engine;
  private final SerialExecutor serial = new SerialExecutor();
  private volatile State state = State.ABSENT;
  private volatile Subscription current;
  private volatile long retryAt;
  private volatile long lastMessageAt;
  private boolean failing;

  Inbox(Engine engine) {
    this.engine = engine;
  }

  /** Returns the state, and subscribes if it is time to. */
  State open() {
    if (current == null && Time.now() >= retryAt) {
      serial.execute(this::subscribe);
    }
    return state;
  }

  /** The next waiter subscribes anew, because the server may be another one now. */
  void reset() {
    Subscription suspect = current;
    if (state == State.READY) {
      serial.execute(() -> drop(suspect, 0));
    }
  }

  /** A grant was found by a command sent at this moment, and its message has not come. */
  void missedMessage(long sentAt) {
    Subscription suspect = current;
    engine.scheduler.after(
        MESSAGE_DELAY,
        () -> {
          if (lastMessageAt < sentAt) {
            serial.execute(() -> drop(suspect, 0));
          }
        });
  }

  /** The user may not use the channel. */
  void refused() {
    serial.execute(() -> drop(current, AFTER_REFUSAL));
  }

  void close() {
    serial.execute(() -> drop(current, Time.FOREVER));
  }

  private void subscribe() {
    if (current != null || Time.now() < retryAt || engine.isStopped()) {
      return;
    }
    Subscription subscription = new Subscription();
    // After a failure the waiters go on polling, and do not wait for each new attempt.
    state = failing ? State.ABSENT : State.PENDING;
    current = subscription;
    subscription.closer = engine.transport.subscribe(channel, subscription);
    engine.scheduler.after(SLOW, () -> serial.execute(() -> onSlow(subscription)));
  }

  private void onSlow(Subscription subscription) {
    if (subscription == current && state == State.PENDING) {
      failing = true;
      state = State.ABSENT;
      engine.wakeWaiters();
    }
    engine.scheduler.after(engine.timeout, () -> serial.execute(() -> onTimeout(subscription)));
  }

  private void onTimeout(Subscription subscription) {
    if (state != State.READY) {
      drop(subscription, AFTER_FAILURE);
    }
  }

  private void onConfirmed(Subscription subscription) {
    if (subscription == current) {
      failing = false;
      state = State.READY;
      engine.wakeWaiters();
    }
  }

  private void onFailure(Subscription subscription, Failure failure) {
    if (state == State.READY) {
      drop(subscription, 0);
    } else {
      boolean refused = !failure.isTransient() && (failure.is("NOPERM") || failure.is("ERR"));
      drop(subscription, refused ? AFTER_REFUSAL : AFTER_FAILURE);
    }
  }

  private void drop(Subscription subscription, long pause) {
    if (subscription == null || subscription != current) {
      return;
    }
    boolean polling = state == State.ABSENT;
    failing = pause > 0;
    retryAt = Time.now() + pause;
    state = State.ABSENT;
    current = null;
    subscription.closer.run();
    if (!polling) {
      // The waiters should find the next subscription pending, or they would start to poll.
      if (!engine.waiters.isEmpty()) {
        subscribe();
      }
      engine.wakeWaiters();
    }
  }

  /** Reads {@code <token> <outcome> <owner> <key>}. */
  private void deliver(String message) {
    lastMessageAt = Time.now();
    String[] fields = message.split(" ", 4);
    if (fields.length < 4) {
      return;
    }
    long token = fields[1].equals("granted") ? parseToken(fields[0]) : 0;
    Acquisition waiter = engine.waiters.get(fields[2]);
    if (waiter != null && token > 0) {
      waiter.granted(token);
    } else if (waiter != null) {
      waiter.wake();
    } else if (token > 0) {
      // An owner with no cleanup has found this grant by itself, or has released it already.
      Cleanup cleanup = engine.cleanups.get(fields[2]);
      if (cleanup != null) {
        cleanup.runNow();
      }
    }
  }

  private static long parseToken(String field) {
    try {
      return Long.parseLong(field);
    } catch (NumberFormatException e) {
      return 0;
    }
  }

  private final class Subscription implements Transport.Subscriber {
    Runnable closer;

    @Override
    public void onSubscribed() {
      serial.execute(() -> onConfirmed(this));
    }

    @Override
    public void onMessage(String message) {
      deliver(message);
    }

    @Override
    public void onEnded(Failure failure) {
      serial.execute(() -> onFailure(this, failure));
    }
  }
}
