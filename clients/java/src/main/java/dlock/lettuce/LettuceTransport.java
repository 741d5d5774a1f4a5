package dlock.lettuce;

import dlock.internal.Command;
import dlock.internal.Failure;
import dlock.internal.Threads;
import dlock.internal.Time;
import dlock.internal.Transport;
import io.lettuce.core.RedisCommandTimeoutException;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.protocol.AsyncCommand;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Sends all commands on one connection, and all polls on another. */
final class LettuceTransport implements Transport {
  private final Line commands;
  private final Line polls;

  /** Not for a cluster, where Lettuce blocks to connect to each node of a batch. */
  private final Batches batches;

  /** Makes a cluster's client look for its nodes again. It is null outside a cluster. */
  private final Runnable refresh;

  private final BackOff refreshes = new BackOff(Time.SECOND);
  private volatile long heardAt;

  LettuceTransport(
      Threads threads, Supplier<StatefulConnection<String, String>> connect, Runnable refresh) {
    this.refresh = refresh;
    batches = new Batches(threads);
    BackOff connects = new BackOff(0);
    commands = new Line(threads, connect, refresh != null, connects);
    polls = new Line(threads, connect, refresh != null, connects);
  }

  @Override
  public CompletableFuture<Object> send(Command command) {
    return send(commands, command);
  }

  @Override
  public CompletableFuture<Object> poll(Command command) {
    return send(polls, command);
  }

  private CompletableFuture<Object> send(Line line, Command command) {
    if (commands.isShutDown || polls.isShutDown) {
      // An attempt to connect would only fill the log.
      throw new IllegalStateException("the Lettuce client has been shut down");
    }
    CompletableFuture<Object> reply = new CompletableFuture<>();
    line.connection(isRenewal(command))
        .thenAccept(connection -> write(line, connection, command, reply))
        .exceptionally(
            error -> {
              reply.completeExceptionally(LettuceCommands.failure(error));
              return null;
            });
    return reply;
  }

  private void write(
      Line line,
      StatefulConnection<String, String> connection,
      Command command,
      CompletableFuture<Object> reply) {
    if (reply.isDone()) {
      return;
    }
    long sentAt = Time.now();
    AsyncCommand<String, String, Object> sent = LettuceCommands.of(command);
    sent.whenComplete(
        (value, error) -> {
          if (error == null) {
            heardAt = line == commands ? Time.now() : heardAt;
            reply.complete(value);
          } else {
            reply.completeExceptionally(LettuceCommands.failure(error));
          }
        });
    reply.whenComplete(
        (value, error) -> {
          if (error instanceof Failure failure && failure.isTemporary()) {
            // Or else a cluster's connection would send it when its node is back.
            sent.completeExceptionally(failure);
            recover(line, connection, failure, sentAt);
            refreshIfDue(command);
          }
        });
    if (line == commands && refresh == null) {
      batches.dispatch(connection, sent);
    } else {
      connection.dispatch(sent);
    }
  }

  private void recover(
      Line line, StatefulConnection<String, String> connection, Failure failure, long sentAt) {
    boolean isCluster = refresh != null;
    boolean isOverdue =
        failure == Failure.OVERDUE || failure.getCause() instanceof RedisCommandTimeoutException;
    // A lone server that answers other commands is only behind.
    boolean isSilent = isOverdue && (isCluster || line == polls || heardAt < sentAt);
    boolean isFormerPrimary = failure.is("READONLY") || failure.is("NOSESSION");
    if (isSilent || !connection.isOpen() || (isFormerPrimary && !isCluster)) {
      line.replace(connection);
    }
  }

  /** By default Lettuce looks for a cluster's nodes too seldom for a lease, or never. */
  private void refreshIfDue(Command failed) {
    if (refresh != null && refreshes.allows(Time.now(), isRenewal(failed))) {
      refresh.run();
    }
  }

  private static boolean isRenewal(Command command) {
    return command.name().endsWith("RENEW");
  }

  @Override
  public long longestBlock() {
    return commands.timeout / 2;
  }

  @Override
  public void disconnect() {
    commands.disconnect();
    polls.disconnect();
  }
}
