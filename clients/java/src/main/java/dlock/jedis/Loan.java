package dlock.jedis;

import java.io.IOException;
import redis.clients.jedis.Connection;

/** A borrowed connection that another thread can cut, but never after it has been given back. */
final class Loan implements AutoCloseable {
  final Connection connection;
  private boolean returned;

  Loan(Connection connection) {
    this.connection = connection;
  }

  /** Ends a blocked read, and keeps the connection out of the pool. */
  synchronized void cut() {
    if (!returned) {
      try {
        connection.forceDisconnect();
      } catch (IOException e) {
        // It is marked as broken by now, so the pool destroys it.
      }
    }
  }

  @Override
  public void close() {
    synchronized (this) {
      returned = true;
    }
    try {
      connection.close();
    } catch (RuntimeException e) {
      // The pool has been closed or could not make a replacement, which the next loan reports.
    }
  }
}
