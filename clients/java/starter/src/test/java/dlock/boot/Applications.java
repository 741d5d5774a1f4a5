package dlock.boot;

import dlock.Server;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;

/** Starts contexts that have the starter, and none of Boot's other beans. */
final class Applications {
  private Applications() {}

  static RedisConnectionFactory jedis(int port) {
    return new JedisConnectionFactory(new RedisStandaloneConfiguration(Server.HOST, port));
  }

  static AnnotationConfigApplicationContext start(Class<?>... beans) {
    return start(jedis(Server.PORT), Map.of(), beans);
  }

  static AnnotationConfigApplicationContext start(
      RedisConnectionFactory factory, Map<String, String> properties, Class<?>... beans) {
    Map<String, Object> all = new HashMap<>(Map.of("dlock.timeout", "30s"));
    all.putAll(properties);
    var context = new AnnotationConfigApplicationContext();
    context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("test", all));
    context.registerBean(RedisConnectionFactory.class, () -> factory);
    for (Class<?> bean : beans) {
      context.register(bean);
    }
    context.register(DlockAutoConfiguration.class);
    context.refresh();
    return context;
  }

  static String newKey() {
    return UUID.randomUUID().toString();
  }

  static boolean isLocked(String key) {
    return Server.mode(key) != null;
  }

  /** Breaks the lock of the method that this thread is in, and waits until the client knows. */
  static void loseCurrentLock() {
    Server.call("DEL", CurrentLock.hold().keys().get(0));
    CurrentLock.hold().onLost().toCompletableFuture().join();
  }
}
