package dlock.jedis;

import redis.clients.jedis.Connection;
import redis.clients.jedis.exceptions.JedisConnectionException;

/** A borrowed connection that another thread can cut, but never after it has been given back. */
final class Loan implements AutoCloseable {
  final Connection connection;
  private boolean returned;

  Loan(Connection connection) {
    this.connection = connection;
  }

  /** To write after a cut would have Jedis open a socket with no password and no database. */
  synchronized void write(Runnable commands) {
    if (connection.isBroken()) {
      throw new JedisConnectionException("the connection was closed");
    }
    commands.run();
  }

  /** Ends a blocked read, and keeps the connection out of the pool. */
  synchronized void cut() {
    if (!returned) {
      connection.setBroken();
      try {
        connection.disconnect();
      } catch (JedisConnectionException e) {
        // Jedis closes the socket even so.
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
