package dlock.jedis;

import dlock.internal.Command;
import dlock.internal.Failure;
import java.lang.reflect.Field;
import java.util.Map;
import java.util.Objects;
import redis.clients.jedis.Connection;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.providers.ClusterConnectionProvider;
import redis.clients.jedis.providers.ConnectionProvider;
import redis.clients.jedis.util.JedisClusterCRC16;
import redis.clients.jedis.util.Pool;
import redis.clients.jedis.util.SafeEncoder;

/** The connections of the user's client, one pool for each server. */
final class Pools {
  private final UnifiedJedis client;
  private final ConnectionProvider provider;

  /** The same provider, or null outside a cluster. */
  private final ClusterConnectionProvider cluster;

  Pools(UnifiedJedis client) {
    this.client = Objects.requireNonNull(client);
    this.provider = providerOf(client);
    this.cluster = provider instanceof ClusterConnectionProvider nodes ? nodes : null;
  }

  /**
   * Only a connection itself can be given a time limit, or be closed when it has gone silent in a
   * subscription. The one way to it that all of Jedis's clients share is this protected field.
   */
  private static ConnectionProvider providerOf(UnifiedJedis client) {
    try {
      Field field = UnifiedJedis.class.getDeclaredField("provider");
      field.setAccessible(true);
      if (field.get(client) instanceof ConnectionProvider provider) {
        return provider;
      }
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this version of Jedis is not supported", e);
    }
    throw new IllegalArgumentException("the Jedis client must have a pool of connections");
  }

  /** Names the server that has this key. It does not block. */
  String node(String key) {
    return cluster == null ? "" : Objects.toString(cluster.getNode(JedisClusterCRC16.getSlot(key)));
  }

  Connection borrow(String key) {
    return cluster == null
        ? provider.getConnection()
        : cluster.getConnectionFromSlot(JedisClusterCRC16.getSlot(key));
  }

  /** Any node will do for a subscription, since a cluster passes a message to all of them. */
  Connection borrowAny() {
    return provider.getConnection();
  }

  /** Closes a server's idle connections, which are likely to share the fate of one that failed. */
  void dropIdle(String node) {
    for (Map.Entry<?, ?> entry : provider.getConnectionMap().entrySet()) {
      boolean matches = cluster == null || node.equals(entry.getKey().toString());
      if (matches && entry.getValue() instanceof Pool<?> pool) {
        pool.clear();
      }
    }
  }

  /** Asks a cluster whether another node has taken over. */
  void suspectFailover() {
    if (cluster != null) {
      cluster.renewSlotCache();
    }
  }

  boolean isCluster() {
    return cluster != null;
  }

  /** Runs a command through the client itself, which follows a cluster's redirections. */
  @SuppressWarnings("deprecation") // Before Jedis 8, its replacement needs a class that 8 removed.
  Object redirect(Command command) {
    byte[] key = SafeEncoder.encode(command.key());
    return client.sendCommand(key, command.name()::bytes, arguments(command));
  }

  static void write(Connection connection, Command command) {
    connection.sendCommand(command.name()::bytes, arguments(command));
  }

  private static byte[][] arguments(Command command) {
    return SafeEncoder.encodeMany(command.arguments().toArray(String[]::new));
  }

  Failure failure(Throwable thrown, boolean written) {
    Failure failure = Failure.of(thrown, JedisDataException.class, written);
    boolean redirected = isCluster() && (failure.is("MOVED") || failure.is("ASK"));
    return redirected ? failure.asTransient() : failure;
  }
}
