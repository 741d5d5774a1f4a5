package dlock;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.util.SafeEncoder;

/** Runs the tests of a subclass over each library, on the server at {@code DLOCK_TEST_PORT}. */
@ParameterizedClass
@ValueSource(strings = {"lettuce", "jedis"})
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class ClientTest {
  static final String HOST = "127.0.0.1";
  static final int PORT =
      Integer.parseInt(Objects.requireNonNull(System.getenv("DLOCK_TEST_PORT"), "DLOCK_TEST_PORT"));
  static final Duration LONG = Duration.ofMinutes(10);

  private static io.lettuce.core.RedisClient lettuce;

  @Parameter String library;

  final String key = "test:" + UUID.randomUUID();
  final String other = key + ":other";
  RedisClient jedis;
  Dlock dlock;

  @BeforeAll
  static void startLettuce() {
    lettuce = io.lettuce.core.RedisClient.create(RedisURI.create(HOST, PORT));
    // On a busy machine, loading Netty can outlast the time limit of a test's first command.
    lettuce.connect().close();
  }

  @AfterAll
  static void stopLettuce() {
    lettuce.shutdown();
  }

  @BeforeEach
  void open() {
    jedis = RedisClient.create(HOST, PORT);
    dlock = connect();
  }

  Dlock connect() {
    return library.equals("jedis") ? JedisLocks.create(jedis) : LettuceLocks.create(lettuce);
  }

  @AfterEach
  void close() {
    dlock.close();
    jedis.close();
  }

  /** Returns a hold that belongs to no thread, as another process's would. */
  Hold block(String key) {
    return dlock.request(key).lease(LONG).acquireAsync(Duration.ZERO).join();
  }

  /** Returns a field of {@code DLOCK.INFO}, or null if the lock is free and nobody waits. */
  static Object info(String key, String field) {
    try (Jedis server = new Jedis(HOST, PORT)) {
      Object reply = server.sendCommand(() -> "DLOCK.INFO".getBytes(UTF_8), key);
      return SafeEncoder.encodeObject(reply) instanceof List<?> map
          ? map.get(map.indexOf(field) + 1)
          : null;
    }
  }

  static Object mode(String key) {
    return info(key, "mode");
  }

  static void awaitWaiters(String key, long count) {
    await(count + " waiters", () -> Long.valueOf(count).equals(info(key, "waiter_count")));
  }

  static void await(String what, BooleanSupplier condition) {
    long deadline = System.nanoTime() + Duration.ofSeconds(30).toNanos();
    while (!condition.getAsBoolean()) {
      assertTrue(System.nanoTime() - deadline < 0, "waited in vain for " + what);
      LockSupport.parkNanos(2_000_000);
    }
  }

  /** Work on a thread of its own. */
  static final class Background<T> extends FutureTask<T> {
    final Thread thread = new Thread(this);

    private Background(Callable<T> work) {
      super(work);
    }
  }

  static <T> Background<T> background(Callable<T> work) {
    Background<T> task = new Background<>(work);
    task.thread.setDaemon(true);
    task.thread.start();
    return task;
  }
}
