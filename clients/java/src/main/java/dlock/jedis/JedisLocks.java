package dlock.jedis;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.internal.Engine;
import java.util.Objects;
import redis.clients.jedis.Connection;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.util.Pool;

/**
 * Makes a {@link Dlock} over Jedis. It borrows a few pooled connections for moments at a time, and
 * one more for each server on which it waits or holds.
 */
public final class JedisLocks {
  private JedisLocks() {}

  /** Uses a pooled client of one server, a Sentinel service or a cluster. */
  public static Dlock create(UnifiedJedis client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses a pooled client of one server, a Sentinel service or a cluster. */
  public static Dlock create(UnifiedJedis client, DlockOptions options) {
    Pool<Connection> pool = poolOf(Objects.requireNonNull(client));
    return new Engine(
        options,
        threads ->
            pool == null
                ? new RoutedTransport(threads, client)
                : new PooledTransport(threads, pool, options.timeout()),
        key -> JedisKeys.actualKey(client, key));
  }

  /** The class with this public method is JedisPooled up to Jedis 7, and RedisClient from 7.2. */
  @SuppressWarnings("unchecked")
  private static Pool<Connection> poolOf(UnifiedJedis client) {
    try {
      return (Pool<Connection>) client.getClass().getMethod("getPool").invoke(client);
    } catch (ReflectiveOperationException noSinglePool) {
      return null;
    }
  }
}
