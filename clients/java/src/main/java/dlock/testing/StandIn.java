package dlock.testing;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.LockRequest;
import dlock.internal.Engine;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Takes the place of a server in unit tests. The real client runs on it, inside this process, with
 * no Redis library. It has the server's rules for queues, tokens, leases and deadlocks. It has no
 * grace, no ACLs and no outages.
 */
public final class StandIn implements AutoCloseable {
  private final LockTable table = new LockTable();
  private final List<MemoryTransport> transports = new CopyOnWriteArrayList<>();
  private final List<Dlock> clients = new CopyOnWriteArrayList<>();
  private final List<Hold> blocks = new CopyOnWriteArrayList<>();
  private final Dlock stranger = connect();

  /** Makes a stand-in in which every lock is free. */
  public StandIn() {}

  /** Returns a new client. All the clients of one stand-in share its locks, as processes would. */
  public Dlock connect() {
    return connect(DlockOptions.defaults());
  }

  /** Returns a new client. All the clients of one stand-in share its locks, as processes would. */
  public Dlock connect(DlockOptions options) {
    Dlock client =
        new Engine(
            options,
            threads -> {
              MemoryTransport transport = new MemoryTransport(table, threads);
              transports.add(transport);
              return transport;
            });
    clients.add(client);
    return client;
  }

  /**
   * Makes a lock busy, until the returned hold is closed.
   *
   * @throws IllegalStateException if the lock is not free
   */
  public Hold block(String key) {
    LockRequest request = stranger.request(key).label("stand-in").lease(Duration.ofDays(1));
    Hold hold =
        request.tryAcquire().orElseThrow(() -> new IllegalStateException(key + " is not free"));
    blocks.add(hold);
    return hold;
  }

  /** Ends every hold of the lock, as {@code DEL} does. Each counts as lost when this returns. */
  public void lose(String key) {
    table.change(() -> table.delete(key));
    transports.forEach(MemoryTransport::awaitDelivery);
  }

  /** Closes all its clients. */
  @Override
  public void close() {
    blocks.forEach(Hold::detach);
    clients.forEach(Dlock::close);
  }
}
