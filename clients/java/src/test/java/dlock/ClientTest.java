package dlock;

import static dlock.Server.HOST;
import static dlock.Server.LONG;
import static dlock.Server.PORT;

import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;
import redis.clients.jedis.UnifiedJedis;

/** Runs the tests of a subclass over each library, on the server at {@code DLOCK_TEST_PORT}. */
@ParameterizedClass
@ValueSource(strings = {"lettuce", "jedis"})
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class ClientTest {
  private static io.lettuce.core.RedisClient lettuce;

  @Parameter String library;

  final String key = "test:" + UUID.randomUUID();
  final String other = key + ":other";
  UnifiedJedis jedis;
  Dlock dlock;

  /** A hold that is garbage would count as lost. */
  private final List<Hold> blockers = new ArrayList<>();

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
    jedis = Server.pooledJedis();
    dlock = connect();
  }

  Dlock connect() {
    return connect(DlockOptions.defaults());
  }

  Dlock connect(DlockOptions options) {
    return library.equals("jedis")
        ? JedisLocks.create(jedis, options)
        : LettuceLocks.create(lettuce, options);
  }

  @AfterEach
  void close() {
    dlock.close();
    jedis.close();
  }

  /** Returns a hold that belongs to no thread, as another process's would. */
  Hold block(String key) {
    Hold hold = dlock.request(key).lease(LONG).acquireAsync(Duration.ZERO).join();
    blockers.add(hold);
    return hold;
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
