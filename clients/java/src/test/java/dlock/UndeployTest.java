package dlock;

import static dlock.Server.await;
import static org.junit.jupiter.api.Assertions.assertEquals;

import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.locks.Lock;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import redis.clients.jedis.UnifiedJedis;

/** An application has this library in its own class loader. Its container's threads live on. */
class UndeployTest extends ClientTest {
  @Test
  void theClassLoaderIsFreed() throws Exception {
    WeakReference<ClassLoader> loader = deployAndUndeploy();
    await(
        "the class loader to be collected",
        () -> {
          System.gc();
          return loader.refersTo(null);
        });
  }

  @SuppressWarnings("unchecked")
  private WeakReference<ClassLoader> deployAndUndeploy() throws Exception {
    URL[] code =
        Stream.of(Dlock.class, Application.class)
            .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
            .toArray(URL[]::new);
    try (URLClassLoader loader = new URLClassLoader(code, new LibrariesOnly())) {
      Class<?> application = loader.loadClass(Application.class.getName());
      assertEquals(loader, application.getClassLoader());
      // The threads of a Redis client refer to the code that started them, so it ends too.
      try (RedisClient own = RedisClient.create(RedisURI.create(Server.HOST, Server.PORT))) {
        var run = (Consumer<Object>) application.getConstructor().newInstance();
        run.accept(library.equals("jedis") ? jedis : own);
      }
      return new WeakReference<>(loader);
    }
  }

  private static final class LibrariesOnly extends ClassLoader {
    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
      if (name.startsWith("dlock.")) {
        throw new ClassNotFoundException(name);
      }
      return super.loadClass(name, resolve);
    }
  }

  /** It unlocks one lock, and leaves another to run out. */
  public static final class Application implements Consumer<Object> {
    @Override
    public void accept(Object client) {
      String key = "test:" + UUID.randomUUID();
      try (Dlock dlock =
          client instanceof UnifiedJedis jedis
              ? JedisLocks.create(jedis)
              : LettuceLocks.create((RedisClient) client)) {
        Lock lock = dlock.getLock(key);
        lock.lock();
        lock.unlock();
        dlock.request(key).lease(Duration.ofSeconds(1)).renewInBackground(false).asLock().lock();
      }
    }
  }
}
