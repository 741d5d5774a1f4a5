package dlock.lettuce;

import dlock.internal.Threads;
import dlock.internal.Workers;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.protocol.AsyncCommand;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** Lettuce makes a system call for each command. Those of a crowd of threads can share one. */
final class Batches {
  /** With fewer commands in flight, the way through another thread costs more than it saves. */
  private static final int CROWD = 8;

  private record Batch(
      StatefulConnection<String, String> connection,
      List<AsyncCommand<String, String, Object>> commands) {}

  private final AtomicInteger inFlight = new AtomicInteger();
  private final Workers sender;

  /** The batch that can still take commands, or null. */
  private Batch open;

  Batches(Threads threads) {
    sender = new Workers(threads, 1, 4);
  }

  void dispatch(
      StatefulConnection<String, String> connection, AsyncCommand<String, String, Object> command) {
    boolean isCrowded = inFlight.getAndIncrement() >= CROWD;
    command.whenComplete((value, error) -> inFlight.decrementAndGet());
    Batch batch = new Batch(connection, new ArrayList<>(List.of(command)));
    if (!isCrowded) {
      send(batch);
      return;
    }
    synchronized (this) {
      if (open != null && open.connection == connection) {
        open.commands.add(command);
        return;
      }
      open = batch;
    }
    sender.execute(
        () -> {
          close(batch);
          send(batch);
        });
  }

  private synchronized void close(Batch batch) {
    open = open == batch ? null : open;
  }

  private static void send(Batch batch) {
    try {
      if (batch.commands.size() == 1) {
        batch.connection.dispatch(batch.commands.get(0));
      } else {
        batch.connection.dispatch(batch.commands);
      }
    } catch (Throwable e) {
      batch.commands.forEach(command -> command.completeExceptionally(e));
    }
  }
}
