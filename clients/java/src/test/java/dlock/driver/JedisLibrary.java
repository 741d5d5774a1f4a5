package dlock.driver;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.jedis.JedisLocks;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Set;
import java.util.stream.Collectors;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.SslOptions;
import redis.clients.jedis.UnifiedJedis;

final class JedisLibrary implements Library {
  private final UnifiedJedis client;
  private final Dlock locks;

  JedisLibrary(Fields settings, DlockOptions options) throws IOException, GeneralSecurityException {
    JedisClientConfig config = config(settings);
    if (settings.has("cluster")) {
      client =
          RedisClusterClient.builder()
              .nodes(nodes(settings, "cluster"))
              .clientConfig(config)
              .build();
    } else if (settings.has("sentinels")) {
      client =
          RedisSentinelClient.builder()
              .masterName(SERVICE)
              .sentinels(nodes(settings, "sentinels"))
              .clientConfig(config)
              .build();
    } else {
      int port = settings.number("port");
      client = RedisClient.builder().hostAndPort(HOST, port).clientConfig(config).build();
    }
    locks = JedisLocks.create(client, options);
  }

  private static Set<HostAndPort> nodes(Fields settings, String name) {
    return settings.ports(name).stream()
        .map(port -> new HostAndPort(HOST, port))
        .collect(Collectors.toSet());
  }

  private static JedisClientConfig config(Fields settings)
      throws IOException, GeneralSecurityException {
    DefaultJedisClientConfig.Builder config = DefaultJedisClientConfig.builder();
    config.user(settings.text("user")).password(settings.text("password"));
    if (settings.has("db")) {
      config.database(settings.number("db"));
    }
    if (settings.has("cacert")) {
      config.sslOptions(trusting(settings.text("cacert")));
    }
    return config.build();
  }

  /** Jedis reads a key store, and not PEM. */
  private static SslOptions trusting(String file) throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    try (InputStream pem = new FileInputStream(file)) {
      CertificateFactory certificates = CertificateFactory.getInstance("X.509");
      store.setCertificateEntry("ca", certificates.generateCertificate(pem));
    }
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    char[] password = "public".toCharArray();
    store.store(bytes, password);
    return SslOptions.builder()
        .trustStoreType("JKS")
        .truststore(() -> new ByteArrayInputStream(bytes.toByteArray()), password)
        .build();
  }

  @Override
  public Dlock locks() {
    return locks;
  }

  @Override
  public String get(String key) {
    return client.get(key);
  }

  @Override
  public void set(String key, String value) {
    client.set(key, value);
  }
}
