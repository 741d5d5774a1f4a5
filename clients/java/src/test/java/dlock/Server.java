package dlock;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import redis.clients.jedis.Connection;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.util.Pool;
import redis.clients.jedis.util.SafeEncoder;

/** The server at {@code DLOCK_TEST_PORT}, through any version of Jedis. */
public final class Server {
  public static final String HOST = "127.0.0.1";
  public static final int PORT =
      Integer.parseInt(Objects.requireNonNull(System.getenv("DLOCK_TEST_PORT"), "DLOCK_TEST_PORT"));

  /** A time that no test outlasts. */
  public static final Duration LONG = Duration.ofMinutes(10);

  private Server() {}

  public static UnifiedJedis pooledJedis() {
    try {
      return (UnifiedJedis)
          Class.forName("redis.clients.jedis.JedisPooled")
              .getConstructor(String.class, int.class)
              .newInstance(HOST, PORT);
    } catch (ReflectiveOperationException jedis8) {
      return Jedis8.connect();
    }
  }

  private static final class Jedis8 {
    static UnifiedJedis connect() {
      return redis.clients.jedis.RedisClient.create(HOST, PORT);
    }
  }

  @SuppressWarnings("unchecked")
  public static Pool<Connection> poolOf(UnifiedJedis client) {
    try {
      return (Pool<Connection>) client.getClass().getMethod("getPool").invoke(client);
    } catch (ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }

  public static Object call(String command, String... arguments) {
    try (Jedis server = new Jedis(HOST, PORT, 30_000)) {
      return SafeEncoder.encodeObject(server.sendCommand(() -> command.getBytes(UTF_8), arguments));
    }
  }

  /** Returns a field of {@code DLOCK.INFO}, or null if the lock is free and nobody waits. */
  public static Object info(String key, String field) {
    return call("DLOCK.INFO", key) instanceof List<?> map ? map.get(map.indexOf(field) + 1) : null;
  }

  public static Object mode(String key) {
    return info(key, "mode");
  }

  public static void awaitWaiters(String key, long count) {
    await(count + " waiters", () -> Long.valueOf(count).equals(info(key, "waiter_count")));
  }

  public static void awaitFree(String key) {
    await("a free lock", () -> mode(key) == null);
  }

  public static void await(String what, BooleanSupplier condition) {
    long deadline = System.nanoTime() + Duration.ofSeconds(30).toNanos();
    for (long pause = 1; !condition.getAsBoolean(); pause = Math.min(2 * pause, 200)) {
      assertTrue(System.nanoTime() - deadline < 0, "waited in vain for " + what);
      LockSupport.parkNanos(pause * 1_000_000);
    }
  }

  /** Describes a JVM that starts quickly. */
  public static ProcessBuilder java(String classPath, String... arguments) {
    String java = ProcessHandle.current().info().command().orElseThrow();
    ProcessBuilder builder =
        new ProcessBuilder(java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classPath);
    builder.command().addAll(List.of(arguments));
    return builder.redirectError(ProcessBuilder.Redirect.INHERIT);
  }
}
