package dlock.lettuce;

import dlock.internal.Threads;
import dlock.internal.Time;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.api.StatefulConnection;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * One connection, opened on demand. A broken one is replaced here and not by Lettuce, whose pauses
 * grow to 30 s, and which never notices a silent server.
 */
final class Line {
  private static final int MOST_ATTEMPTS = 8;
  private static final long AFTER_FAILURE = 50 * Time.MILLI;

  private final Threads threads;
  private final Supplier<StatefulConnection<String, String>> connect;
  private final boolean isCluster;
  private final BackOff backOff;

  /** The connection to use, or the next one. It is null until there is a demand for one. */
  private CompletableFuture<StatefulConnection<String, String>> current;

  /** A cluster's last connection. It serves the other nodes while a silent one delays the next. */
  private StatefulConnection<String, String> standIn;

  private int attempts;
  private long attemptedAt;

  /** The time in nanoseconds after which Lettuce may fail a command. */
  volatile long timeout = Long.MAX_VALUE;

  /** Whether Lettuce has closed the connection, which it does when its client is shut down. */
  volatile boolean isShutDown;

  Line(
      Threads threads,
      Supplier<StatefulConnection<String, String>> connect,
      boolean isCluster,
      BackOff backOff) {
    this.backOff = backOff;
    this.threads = threads;
    this.connect = connect;
    this.isCluster = isCluster;
  }

  /**
   * Lettuce connects to a client's own URI only by blocking. A silent server holds that for a
   * minute, and an interrupt would leak the socket. So another attempt starts beside a slow one.
   */
  synchronized CompletableFuture<StatefulConnection<String, String>> connection(boolean isRenewal) {
    boolean hasFailed = current != null && current.isCompletedExceptionally();
    boolean isNew = current == null || (hasFailed && backOff.allows(Time.now(), isRenewal));
    var next = isNew ? new CompletableFuture<StatefulConnection<String, String>>() : current;
    boolean isSlow = !next.isDone() && Time.now() - attemptedAt > 2 * attempts * Time.SECOND;
    if ((isNew || isSlow) && attempts < MOST_ATTEMPTS) {
      threads.run(() -> attempt(next, hasFailed ? AFTER_FAILURE : 0));
      attempts++;
      attemptedAt = Time.now();
    }
    current = next;
    return standIn == null ? next : CompletableFuture.completedFuture(standIn);
  }

  private void attempt(CompletableFuture<StatefulConnection<String, String>> next, long pause) {
    LockSupport.parkNanos(pause);
    try {
      StatefulConnection<String, String> connection = connect.get();
      backOff.reset();
      timeout = connection.getTimeout().isZero() ? timeout : connection.getTimeout().toNanos();
      connection.addListener(
          new RedisConnectionStateListener() {
            @Override
            public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
              replace(connection);
            }
          });
      if (next.complete(connection)) {
        setStandIn(null);
      } else {
        close(connection);
      }
    } catch (Throwable e) {
      if (!LettuceCommands.failure(e).isTemporary()) {
        // Such as a wrong password. The next call must not be told so with no attempt.
        backOff.reset();
      }
      next.completeExceptionally(e);
    } finally {
      synchronized (this) {
        attempts--;
      }
    }
  }

  /** Takes this connection out of use, unless that has happened already. */
  synchronized void replace(StatefulConnection<String, String> connection) {
    if (current != null && current.exceptionally(none -> null).getNow(null) == connection) {
      isShutDown |= isClosed(connection);
      current = null;
      setStandIn(connection);
      if (!isCluster) {
        setStandIn(null);
      }
    }
  }

  private synchronized void setStandIn(StatefulConnection<String, String> connection) {
    StatefulConnection<String, String> former = standIn;
    standIn = connection;
    if (former != null) {
      // Closing fails the commands in flight, which must not happen in Lettuce's own handlers.
      threads.after(0, () -> close(former));
    }
  }

  void disconnect() {
    CompletableFuture<StatefulConnection<String, String>> last;
    synchronized (this) {
      last = current;
      current = null;
      setStandIn(null);
    }
    if (last != null) {
      last.cancel(false);
      last.thenAccept(Line::close);
    }
  }

  /** Lettuce logs a warning for a second close. */
  private static void close(StatefulConnection<String, String> connection) {
    if (!isClosed(connection)) {
      connection.closeAsync();
    }
  }

  private static boolean isClosed(StatefulConnection<String, String> connection) {
    return connection instanceof RedisChannelHandler<?, ?> handler && handler.isClosed();
  }
}
