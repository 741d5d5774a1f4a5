package dlock.lettuce;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.internal.Engine;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;
import java.util.Objects;

/**
 * Makes a {@link Dlock} over Lettuce. It opens one connection for commands and one for messages,
 * with the client's own address, TLS and ACL settings.
 */
public final class LettuceLocks {
  private LettuceLocks() {}

  /** Uses one server or a Sentinel service. The client must have been made with its URI. */
  public static Dlock create(RedisClient client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses one server or a Sentinel service. The client must have been made with its URI. */
  public static Dlock create(RedisClient client, DlockOptions options) {
    return create(new Deployment.Standalone(Objects.requireNonNull(client)), options);
  }

  /** Uses a cluster. */
  public static Dlock create(RedisClusterClient client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses a cluster. */
  public static Dlock create(RedisClusterClient client, DlockOptions options) {
    return create(new Deployment.Cluster(Objects.requireNonNull(client)), options);
  }

  private static Dlock create(Deployment deployment, DlockOptions options) {
    return new Engine(
        options,
        (scheduler, onDisconnect) -> new LettuceTransport(deployment, scheduler, onDisconnect));
  }
}
