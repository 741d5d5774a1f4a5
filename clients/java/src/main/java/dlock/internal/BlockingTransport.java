package dlock.internal;

import java.net.SocketTimeoutException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * Sends through a library that blocks, and that finds the server for each command. Each session has
 * threads of its own, so a dead server cannot hold up the renewals on the others.
 */
public abstract class BlockingTransport implements Transport {
  private static final int THREADS = 4;

  /** For commands whose server is not known yet, of which those for a dead one get stuck. */
  private static final int MOST_THREADS = 64;

  private final Threads threads;
  private final Map<Long, Workers> senders = new HashMap<>();
  private final Map<Long, Workers> pollers = new HashMap<>();

  /** Half of the socket time-out. Jedis does not tell that, so this starts from its default. */
  private volatile long longestBlock = Time.SECOND;

  protected BlockingTransport(Threads threads) {
    this.threads = threads;
  }

  /** Sends the command on a connection that nothing else uses meanwhile, and returns the reply. */
  protected abstract Object execute(Command command);

  /** Reads what {@link #execute} has thrown. */
  protected abstract Failure failure(Throwable thrown);

  @Override
  public CompletableFuture<Object> send(Command command) {
    return submit(senders, THREADS, command.session() == 0 ? MOST_THREADS : THREADS, command);
  }

  @Override
  public CompletableFuture<Object> poll(Command command) {
    return submit(pollers, 1, 2, command);
  }

  private synchronized CompletableFuture<Object> submit(
      Map<Long, Workers> lanes, int usual, int most, Command command) {
    if (!lanes.containsKey(command.session())) {
      lanes.values().removeIf(Workers::isIdle);
      lanes.put(command.session(), new Workers(threads, usual, most));
    }
    CompletableFuture<Object> reply = new CompletableFuture<>();
    lanes.get(command.session()).execute(() -> run(command, reply));
    return reply;
  }

  private void run(Command command, CompletableFuture<Object> reply) {
    if (reply.isDone()) {
      return;
    }
    long start = Time.now();
    try {
      reply.complete(execute(command));
    } catch (Throwable e) {
      if (e.getCause() instanceof SocketTimeoutException) {
        longestBlock = Math.min(longestBlock, (Time.now() - start) / 2);
      }
      reply.completeExceptionally(failure(e));
    }
  }

  @Override
  public long longestBlock() {
    return longestBlock;
  }

  @Override
  public void disconnect() {
    // Each connection goes back to its pool with its reply.
  }
}
