package dlock.boot;

import dlock.DeniedException;
import dlock.Dlock;
import dlock.DlockOptions;
import dlock.NoModuleException;
import dlock.internal.Engine;
import java.time.Duration;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/**
 * A {@link Dlock} and the Redis client under it. Spring stops a connection factory before it
 * destroys any bean, when jobs may still have locks to renew and release. So the client is a second
 * one with the factory's settings, which lasts until this bean is destroyed.
 */
final class DlockConnection implements DisposableBean {
  private static final Log LOG = LogFactory.getLog(DlockConnection.class);
  private static final long PAUSE_MILLIS = 20;

  /** A new {@code Dlock}, and the way to shut its Redis client down. */
  record Client(Dlock dlock, Runnable shutDown) {}

  private final Client client;
  private final Duration shutdownWait;

  private DlockConnection(Client client, Duration shutdownWait) {
    this.client = client;
    this.shutdownWait = shutdownWait;
  }

  static DlockConnection open(RedisConnectionFactory factory, DlockProperties properties) {
    DlockOptions options =
        DlockOptions.defaults()
            .timeout(properties.timeout())
            .otherLocksAreBusy(properties.otherLocksAreBusy());
    var connection = new DlockConnection(clientOf(factory, options), properties.shutdownWait());
    try {
      if (properties.checkAtStart()) {
        check(Probe.of(connection.dlock(), properties.probeKey()));
      }
      return connection;
    } catch (RuntimeException e) {
      connection.close();
      throw e;
    }
  }

  /** The classes are compared by name, because any of the three libraries may be absent. */
  private static Client clientOf(Object factory, DlockOptions options) {
    Object target = AopProxyUtils.getSingletonTarget(factory);
    if (target != null) {
      return clientOf(target, options);
    }
    for (Class<?> type = factory.getClass(); type != null; type = type.getSuperclass()) {
      switch (type.getName()) {
        case "org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory":
          return OverLettuce.client(factory, options);
        case "org.springframework.data.redis.connection.jedis.JedisConnectionFactory":
          return OverJedis.client(factory, options);
        case "org.redisson.spring.data.connection.RedissonConnectionFactory":
          return OverRedisson.client(factory, options);
        default:
      }
    }
    throw new IllegalStateException(
        "DLOCK works over the connection factories of Lettuce, Jedis and Redisson, but this one is "
            + factory.getClass().getName()
            + ". Define a Dlock bean with LettuceLocks or JedisLocks.");
  }

  /** A server that is away may come back, so only a fault that will not pass stops the start. */
  private static void check(Probe probe) {
    if (probe.failure() instanceof NoModuleException e) {
      throw new IllegalStateException(
          "The application's Redis server does not have the DLOCK module, 0.3.0 or later. Add"
              + " 'loadmodule /path/to/libdlock.so' to its redis.conf, and to those of its"
              + " replicas. To start without it, set dlock.check-at-start=false.",
          e);
    } else if (probe.failure() instanceof DeniedException e) {
      throw new IllegalStateException(
          "The Redis server refuses DLOCK. Check the password, give the user +@dlock, and set"
              + " dlock.probe-key to a key that it may use.",
          e);
    } else if (probe.failure() != null) {
      LOG.warn("DLOCK cannot take locks yet: " + probe.failure().getMessage());
    }
  }

  Dlock dlock() {
    return client.dlock();
  }

  /** Spring may destroy an executor later than this bean, so its jobs get time to end. */
  @Override
  public void destroy() throws InterruptedException {
    Engine engine = (Engine) dlock();
    long deadline = System.nanoTime() + shutdownWait.toNanos();
    try {
      // A hold ends a moment before its release is counted, so one calm look is not enough.
      for (int calm = 0; calm < 2 && System.nanoTime() - deadline < 0; ) {
        Thread.sleep(PAUSE_MILLIS);
        calm = engine.isSettled() ? calm + 1 : 0;
      }
      if (engine.holdCount() > 0) {
        LOG.warn("Holds that are still open, and are left to run out: " + engine.holdCount());
      }
    } finally {
      close();
    }
  }

  private void close() {
    dlock().close();
    client.shutDown().run();
  }
}
