package dlock.jedis;

import dlock.internal.Command;
import dlock.internal.Failure;
import dlock.internal.Threads;
import dlock.internal.Time;
import dlock.internal.Transport;
import dlock.internal.Workers;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import redis.clients.jedis.Connection;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.util.Pool;

/**
 * Sends over the pool of one server. Jedis blocks, so it runs on a few threads of the client's own,
 * each of which sends all the commands that are waiting as one pipeline.
 */
final class PooledTransport implements Transport {
  private static final int LONGEST_PIPELINE = 256;
  private static final int POLL_TIMEOUT_MILLIS = 4_000;

  private record Exchange(Command command, CompletableFuture<Object> reply) {}

  private final Pool<Connection> pool;
  private final int timeoutMillis;
  private final Workers senders;
  private final Workers pollers;
  private final Queue<Exchange> backlog = new ArrayDeque<>();

  /** Whether a thread has been called for the backlog, and has not taken it yet. */
  private boolean isCalled;

  PooledTransport(Threads threads, Pool<Connection> pool, Duration timeout) {
    this.pool = pool;
    timeoutMillis = (int) Math.min(timeout.toMillis() / 2 + 1, Integer.MAX_VALUE);
    senders = new Workers(threads, 3, 3);
    pollers = new Workers(threads, 1, 2);
  }

  @Override
  public CompletableFuture<Object> send(Command command) {
    Exchange exchange = new Exchange(command, new CompletableFuture<>());
    boolean wasCalled;
    synchronized (this) {
      // Overdue commands would pile up while every thread is stuck.
      while (!backlog.isEmpty() && backlog.peek().reply.isDone()) {
        backlog.remove();
      }
      backlog.add(exchange);
      wasCalled = isCalled;
      isCalled = true;
    }
    if (!wasCalled) {
      senders.execute(this::sendBacklog);
    }
    return exchange.reply;
  }

  @Override
  public CompletableFuture<Object> poll(Command command) {
    Exchange exchange = new Exchange(command, new CompletableFuture<>());
    pollers.execute(() -> run(new ArrayList<>(List.of(exchange)), POLL_TIMEOUT_MILLIS));
    return exchange.reply;
  }

  private void sendBacklog() {
    List<Exchange> batch = new ArrayList<>();
    synchronized (this) {
      while (!backlog.isEmpty() && batch.size() < LONGEST_PIPELINE) {
        batch.add(backlog.remove());
      }
      isCalled = !backlog.isEmpty();
      if (isCalled) {
        senders.execute(this::sendBacklog);
      }
    }
    run(batch, timeoutMillis);
  }

  private void run(List<Exchange> batch, int timeout) {
    batch.removeIf(exchange -> exchange.reply.isDone());
    if (batch.isEmpty()) {
      return;
    }
    List<Object> replies = new ArrayList<>(batch.size());
    Failure broken = null;
    try (Connection connection = pool.getResource()) {
      // The wait for the pool may have been long.
      batch.removeIf(exchange -> exchange.reply.isDone());
      pipeline(connection, timeout, batch, replies);
    } catch (Throwable e) {
      broken = JedisCommands.failure(e);
    }
    for (int i = 0; i < batch.size(); i++) {
      Object reply = i < replies.size() ? replies.get(i) : broken;
      if (reply instanceof Failure failure) {
        batch.get(i).reply.completeExceptionally(failure);
      } else {
        batch.get(i).reply.complete(reply);
      }
    }
  }

  private void pipeline(
      Connection connection, int timeout, List<Exchange> batch, List<Object> replies) {
    boolean isSound = false;
    try {
      int usersTimeout = connection.getSoTimeout();
      connection.setSoTimeout(timeout);
      for (Exchange exchange : batch) {
        Command command = exchange.command;
        connection.sendCommand(JedisCommands.name(command), JedisCommands.arguments(command));
      }
      boolean isReplica = false;
      while (replies.size() < batch.size()) {
        Object reply = read(connection);
        isReplica |= reply instanceof Failure failure && failure.is("READONLY");
        replies.add(reply);
      }
      connection.setSoTimeout(usersTimeout);
      isSound = !isReplica;
    } finally {
      if (!isSound) {
        // It may have replies left, or lead to a replica. The idle ones likely share its fate.
        connection.setBroken();
        pool.clear();
      }
    }
  }

  private static Object read(Connection connection) {
    try {
      return connection.getOne();
    } catch (JedisDataException e) {
      return JedisCommands.failure(e);
    }
  }

  @Override
  public long longestBlock() {
    return POLL_TIMEOUT_MILLIS * Time.MILLI / 2;
  }

  @Override
  public void disconnect() {
    // Each connection goes back to the pool with its reply.
  }
}
