package dlock.lettuce;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.internal.Engine;
import io.lettuce.core.RedisClient;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import java.util.Objects;
import java.util.function.Supplier;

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
    return create(client::connect, options);
  }

  /**
   * Uses one primary, through connections that you open, such as those of {@code MasterReplica}.
   * Each call of {@code connect} must open a new one, which the {@code Dlock} will close.
   */
  public static Dlock create(
      Supplier<StatefulConnection<String, String>> connect, DlockOptions options) {
    Objects.requireNonNull(connect);
    return new Engine(options, threads -> new LettuceTransport(threads, connect, null));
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
