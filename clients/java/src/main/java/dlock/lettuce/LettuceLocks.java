package dlock.lettuce;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.internal.Engine;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;
import java.util.Objects;

/**
 * Makes a {@link Dlock} over Lettuce. It opens one connection for commands and one for polls, with
 * the client's own address, TLS and ACL settings.
 */
public final class LettuceLocks {
  private LettuceLocks() {}

  /** Uses one server or a Sentinel service. The client must have been made with its URI. */
  public static Dlock create(RedisClient client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses one server or a Sentinel service. The client must have been made with its URI. */
  public static Dlock create(RedisClient client, DlockOptions options) {
    Objects.requireNonNull(client);
    return new Engine(options, threads -> new LettuceTransport(threads, client::connect, null));
  }

  /** Uses a cluster. */
  public static Dlock create(RedisClusterClient client) {
    return create(client, DlockOptions.defaults());
  }

  /** Uses a cluster. */
  public static Dlock create(RedisClusterClient client, DlockOptions options) {
    Runnable refresh = client::refreshPartitionsAsync;
    return new Engine(options, threads -> new LettuceTransport(threads, client::connect, refresh));
  }
}
