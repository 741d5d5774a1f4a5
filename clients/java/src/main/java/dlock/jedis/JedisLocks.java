package dlock.jedis;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.internal.Engine;
import redis.clients.jedis.UnifiedJedis;

/**
 * Makes a {@link Dlock} over Jedis. It borrows at most three connections from the pool of each
 * server for moments at a time, and keeps one more for messages once it has had to wait.
 */
public final class JedisLocks {
  private JedisLocks() {}

  /** Uses a pooled client of one server, a Sentinel service or a cluster. */
  public static Dlock create(UnifiedJedis client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses a pooled client of one server, a Sentinel service or a cluster. */
  public static Dlock create(UnifiedJedis client, DlockOptions options) {
    Pools pools = new Pools(client);
    return new Engine(
        options,
        (scheduler, onDisconnect) -> new JedisTransport(pools, options.timeout(), onDisconnect));
  }
}
