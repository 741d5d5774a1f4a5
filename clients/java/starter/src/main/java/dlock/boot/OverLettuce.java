package dlock.boot;

import dlock.Dlock;
import dlock.DlockOptions;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.codec.StringCodec;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionProvider;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;

/** Has Spring's factory make a second Lettuce client, which shares the threads of the first. */
final class OverLettuce {
  private OverLettuce() {}

  static DlockConnection.Client client(Object bean, DlockOptions options) {
    LettuceConnectionFactory factory = (LettuceConnectionFactory) bean;
    AbstractRedisClient client = (AbstractRedisClient) callProtected(factory, "createClient");
    Duration limit = factory.getClientConfiguration().getShutdownTimeout();
    return new DlockConnection.Client(
        dlock(factory, client, options),
        () -> client.shutdownAsync(0, limit.toMillis(), TimeUnit.MILLISECONDS).join());
  }

  @SuppressWarnings("unchecked")
  private static Dlock dlock(
      LettuceConnectionFactory factory, AbstractRedisClient client, DlockOptions options) {
    if (client instanceof RedisClusterClient cluster) {
      return LettuceLocks.create(cluster, options);
    }
    if (factory.isRedisSentinelAware()) {
      return LettuceLocks.create((RedisClient) client, options);
    }
    // With static replicas the client has no address, and only this provider finds the primary.
    var provider =
        (LettuceConnectionProvider)
            callProtected(factory, "doCreateConnectionProvider", client, StringCodec.UTF8);
    return LettuceLocks.create(() -> provider.getConnection(StatefulConnection.class), options);
  }

  /** The factory offers these methods to subclasses, and has no public way to the same settings. */
  private static Object callProtected(Object factory, String name, Object... arguments) {
    Method method =
        ReflectionUtils.findMethod(LettuceConnectionFactory.class, name, (Class<?>[]) null);
    Assert.state(method != null, "This Spring Data Redis is too new. Define a Dlock bean.");
    ReflectionUtils.makeAccessible(method);
    return ReflectionUtils.invokeMethod(method, factory, arguments);
  }
}
