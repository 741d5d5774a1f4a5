package dlock.driver;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.jedis.JedisLocks;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Set;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;

final class JedisLibrary implements Library {
  private final UnifiedJedis client;
  private final Dlock locks;

  JedisLibrary(Fields settings, DlockOptions options) throws Exception {
    boolean hasBuilders = UnifiedJedis.class.getResource("RedisSentinelClient.class") != null;
    JedisClientConfig config = config(settings);
    client = hasBuilders ? Builders.build(settings, config) : construct(settings, config);
    locks = JedisLocks.create(client, options);
  }

  /** The clients of Jedis 7.2 and later. */
  private static final class Builders {
    static UnifiedJedis build(Fields settings, JedisClientConfig config) {
      if (settings.has("cluster")) {
        Set<HostAndPort> nodes = nodes(settings, "cluster");
        return RedisClusterClient.builder().nodes(nodes).clientConfig(config).build();
      }
      if (settings.has("sentinels")) {
        return RedisSentinelClient.builder()
            .masterName(SERVICE)
            .sentinels(nodes(settings, "sentinels"))
            .clientConfig(config)
            .build();
      }
      int port = settings.number("port");
      return RedisClient.builder().hostAndPort(HOST, port).clientConfig(config).build();
    }
  }

  /** The clients of older versions, which the newest no longer has. */
  private static UnifiedJedis construct(Fields settings, JedisClientConfig config)
      throws ReflectiveOperationException {
    Class<?> configType = JedisClientConfig.class;
    if (settings.has("cluster")) {
      return type("JedisCluster")
          .getConstructor(Set.class, configType)
          .newInstance(nodes(settings, "cluster"), config);
    }
    if (settings.has("sentinels")) {
      JedisClientConfig plain = DefaultJedisClientConfig.builder().build();
      return type("JedisSentineled")
          .getConstructor(String.class, configType, Set.class, configType)
          .newInstance(SERVICE, config, nodes(settings, "sentinels"), plain);
    }
    return type("JedisPooled")
        .getConstructor(HostAndPort.class, configType)
        .newInstance(new HostAndPort(HOST, settings.number("port")), config);
  }

  private static Class<? extends UnifiedJedis> type(String name) throws ClassNotFoundException {
    return Class.forName("redis.clients.jedis." + name).asSubclass(UnifiedJedis.class);
  }

  private static Set<HostAndPort> nodes(Fields settings, String name) {
    return settings.ports(name).stream()
        .map(port -> new HostAndPort(HOST, port))
        .collect(Collectors.toSet());
  }

  @SuppressWarnings("deprecation") // Jedis 5 has no other way to set up TLS.
  private static JedisClientConfig config(Fields settings)
      throws IOException, GeneralSecurityException {
    DefaultJedisClientConfig.Builder config = DefaultJedisClientConfig.builder();
    config.user(settings.text("user")).password(settings.text("password"));
    if (settings.has("db")) {
      config.database(settings.number("db"));
    }
    if (settings.has("cacert")) {
      config.ssl(true).sslSocketFactory(trusting(settings.text("cacert")));
    }
    return config.build();
  }

  private static SSLSocketFactory trusting(String file)
      throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    try (InputStream pem = new FileInputStream(file)) {
      CertificateFactory certificates = CertificateFactory.getInstance("X.509");
      store.setCertificateEntry("ca", certificates.generateCertificate(pem));
    }
    TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(store);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    return context.getSocketFactory();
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

  @Override
  public long add(String key, long amount) {
    return client.incrBy(key, amount);
  }
}
