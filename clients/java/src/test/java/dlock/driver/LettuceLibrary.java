package dlock.driver;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import io.lettuce.core.api.sync.RedisStringCommands;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.codec.StringCodec;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.function.Supplier;

final class LettuceLibrary implements Library {
  private final Dlock locks;
  private final Supplier<RedisStringCommands<String, String>> connect;
  private RedisStringCommands<String, String> commands;

  LettuceLibrary(Fields settings, DlockOptions options) throws IOException {
    loadClasses();
    if (settings.has("cluster")) {
      RedisClusterClient client =
          RedisClusterClient.create(
              settings.ports("cluster").stream()
                  .map(port -> uri(RedisURI.Builder.redis(HOST, port), settings))
                  .toList());
      client.setOptions(ClusterClientOptions.builder().sslOptions(tls(settings)).build());
      locks = LettuceLocks.create(client, options);
      connect = () -> client.connect().sync();
      return;
    }
    RedisURI.Builder address = RedisURI.builder();
    if (settings.has("sentinels")) {
      settings.ports("sentinels").forEach(port -> address.withSentinel(HOST, port));
      address.withSentinelMasterId(SERVICE);
    } else {
      address.withHost(HOST).withPort(settings.number("port"));
    }
    RedisClient client = RedisClient.create(uri(address, settings));
    client.setOptions(ClientOptions.builder().sslOptions(tls(settings)).build());
    locks = LettuceLocks.create(client, options);
    connect = () -> client.connect().sync();
  }

  /**
   * Lettuce's first connection loads Netty, which takes seconds on a busy machine, and so can
   * outlast a scenario's first wait. A socket that never answers keeps this from the servers.
   */
  private static void loadClasses() throws IOException {
    try (ServerSocket silent = new ServerSocket(0, 2, InetAddress.getByName(HOST));
        RedisClient client = RedisClient.create()) {
      RedisURI.Builder address = RedisURI.Builder.redis(HOST, silent.getLocalPort());
      RedisURI uri = address.withTimeout(Duration.ofMillis(100)).build();
      var connecting = client.connectAsync(StringCodec.UTF8, uri).toCompletableFuture();
      connecting.exceptionally(timedOut -> null).join();
    }
  }

  private static RedisURI uri(RedisURI.Builder builder, Fields settings) {
    if (settings.has("user")) {
      builder.withAuthentication(settings.text("user"), settings.text("password"));
    } else if (settings.has("password")) {
      builder.withPassword(settings.text("password").toCharArray());
    }
    if (settings.has("db")) {
      builder.withDatabase(settings.number("db"));
    }
    return builder.withSsl(settings.has("cacert")).build();
  }

  private static SslOptions tls(Fields settings) {
    return settings.has("cacert")
        ? SslOptions.builder().trustManager(new File(settings.text("cacert"))).build()
        : SslOptions.create();
  }

  @Override
  public Dlock locks() {
    return locks;
  }

  @Override
  public String get(String key) {
    return commands().get(key);
  }

  @Override
  public void set(String key, String value) {
    commands().set(key, value);
  }

  @Override
  public long add(String key, long amount) {
    return commands().incrby(key, amount);
  }

  private synchronized RedisStringCommands<String, String> commands() {
    if (commands == null) {
      commands = connect.get();
    }
    return commands;
  }
}
