package dlock.lettuce;

import dlock.internal.Failure;
import dlock.internal.Time;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicLong;

/** What differs between Lettuce's two clients. Only the methods that connect may block. */
interface Deployment {
  StatefulConnection<String, String> connect();

  StatefulRedisPubSubConnection<String, String> connectPubSub();

  /** Names the server that has this key. */
  default String node(StatefulConnection<String, String> connection, String key) {
    return "";
  }

  /** Hears that a server did not answer, so that another may have taken its place. */
  default void suspectFailover() {}

  default Failure failure(Throwable thrown, boolean written) {
    return Failure.of(thrown, RedisCommandExecutionException.class, written);
  }

  /** One server, or the primary that the Sentinels name for each new connection. */
  record Standalone(RedisClient client) implements Deployment {
    @Override
    public StatefulConnection<String, String> connect() {
      return client.connect(StringCodec.UTF8);
    }

    @Override
    public StatefulRedisPubSubConnection<String, String> connectPubSub() {
      return client.connectPubSub(StringCodec.UTF8);
    }
  }

  /** A cluster, which passes a published message to every node. */
  final class Cluster implements Deployment {
    private static final long REFRESH_PAUSE = Time.SECOND;

    private final RedisClusterClient client;
    private final AtomicLong refreshAt = new AtomicLong();

    Cluster(RedisClusterClient client) {
      this.client = client;
    }

    @Override
    public StatefulConnection<String, String> connect() {
      return client.connect(StringCodec.UTF8);
    }

    @Override
    public StatefulRedisPubSubConnection<String, String> connectPubSub() {
      return client.connectPubSub(StringCodec.UTF8);
    }

    @Override
    public String node(StatefulConnection<String, String> connection, String key) {
      RedisClusterNode node =
          ((StatefulRedisClusterConnection<String, String>) connection)
              .getPartitions()
              .getPartitionBySlot(SlotHash.getSlot(key.getBytes(StandardCharsets.UTF_8)));
      return node == null ? "" : node.getNodeId();
    }

    /** By default Lettuce reloads the topology too seldom for a lease, or never. */
    @Override
    public void suspectFailover() {
      long due = refreshAt.get();
      long now = Time.now();
      if (now >= due && refreshAt.compareAndSet(due, now + REFRESH_PAUSE)) {
        try {
          client.refreshPartitionsAsync();
        } catch (RuntimeException e) {
          // The client has been shut down, which the commands report.
        }
      }
    }

    @Override
    public Failure failure(Throwable thrown, boolean written) {
      Failure failure = Deployment.super.failure(thrown, written);
      return failure.is("MOVED") || failure.is("ASK") ? failure.asTransient() : failure;
    }
  }
}
