package dlock.lettuce;

import dlock.internal.Scheduler;
import dlock.internal.Time;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.api.StatefulConnection;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;

/**
 * Opens connections in the background, since Lettuce connects to a client's own URI only by
 * blocking. A silent server holds an attempt for a minute, and an interrupt would leak its socket.
 * So a slow attempt is left to run, and another is started beside it.
 */
final class Connector<C extends StatefulConnection<String, String>> {
  private static final int MOST_ATTEMPTS = 8;
  private static final long FIRST_PATIENCE = 2 * Time.SECOND;
  private static final ThreadFactory THREADS = Scheduler.daemons("dlock-connect");

  private final Supplier<C> connect;
  private final Scheduler scheduler;
  private final Semaphore attempts = new Semaphore(MOST_ATTEMPTS);

  Connector(Supplier<C> connect, Scheduler scheduler) {
    this.connect = connect;
    this.scheduler = scheduler;
  }

  /** The first attempt to end decides the future. A connection that comes too late is closed. */
  CompletableFuture<C> open() {
    CompletableFuture<C> result = new CompletableFuture<>();
    attempt(result, FIRST_PATIENCE);
    return result;
  }

  private void attempt(CompletableFuture<C> result, long patience) {
    if (result.isDone()) {
      return;
    }
    boolean allowed = attempts.tryAcquire();
    if (allowed) {
      THREADS.newThread(() -> run(result)).start();
    }
    scheduler.after(patience, () -> attempt(result, allowed ? patience * 3 / 2 : patience));
  }

  private void run(CompletableFuture<C> result) {
    try {
      C connection = connect.get();
      if (!result.complete(connection)) {
        connection.closeAsync();
      }
    } catch (RuntimeException e) {
      result.completeExceptionally(e);
    } finally {
      attempts.release();
    }
  }

  /** Runs the action once, when the connection breaks or is closed, or now if it has been. */
  static void onDisconnect(StatefulConnection<?, ?> connection, Runnable action) {
    AtomicBoolean told = new AtomicBoolean();
    Runnable once =
        () -> {
          if (!told.getAndSet(true)) {
            action.run();
          }
        };
    connection.addListener(
        new RedisConnectionStateListener() {
          @Override
          public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
            once.run();
          }
        });
    if (!connection.isOpen()) {
      once.run();
    }
  }

  /** Lettuce logs a warning for a second close. */
  static void close(StatefulConnection<?, ?> connection) {
    if (!(connection instanceof RedisChannelHandler<?, ?> handler && handler.isClosed())) {
      connection.closeAsync();
    }
  }
}
