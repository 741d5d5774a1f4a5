package dlock;

import static dlock.Server.HOST;
import static dlock.Server.PORT;
import static dlock.Server.await;
import static dlock.Server.call;
import static dlock.Server.poolOf;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.api.StatefulRedisConnection;
import java.io.BufferedReader;
import java.io.File;
import java.io.PrintStream;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import redis.clients.jedis.Connection;
import redis.clients.jedis.UnifiedJedis;

/** What is particular to one of the two libraries. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class LibrariesTest {
  private final String key = "test:" + UUID.randomUUID();

  @Test
  void theTimeLimitHoldsWhenTheUserHasEmptiedThePool() throws Exception {
    DlockOptions options = DlockOptions.defaults().timeout(Duration.ofSeconds(1));
    try (UnifiedJedis jedis = Server.pooledJedis();
        Dlock dlock = JedisLocks.create(jedis, options)) {
      List<Connection> all = Stream.generate(poolOf(jedis)::getResource).limit(8).toList();
      assertThrows(UnavailableException.class, dlock.request(key)::tryAcquire);
      all.forEach(Connection::close);
      dlock.request(key).acquire(Duration.ofSeconds(10)).close();
      assertFalse(jedis.exists(key));
    }
  }

  @Test
  void aPooledConnectionKeepsTheUsersTimeout() {
    try (UnifiedJedis jedis = Server.pooledJedis();
        Dlock dlock = JedisLocks.create(jedis)) {
      dlock.request(key).tryAcquire().orElseThrow().close();
      try (Connection used = poolOf(jedis).getResource()) {
        assertEquals(2_000, used.getSoTimeout());
      }
    }
  }

  @Test
  void aLettuceClientWithNoAddressIsNotWaitedFor() {
    try (RedisClient lettuce = RedisClient.create();
        Dlock dlock = LettuceLocks.create(lettuce)) {
      DlockException refused = assertThrows(DlockException.class, dlock.request(key)::acquire);
      assertTrue(refused.getMessage().contains("RedisURI"), refused.getMessage());
    }
  }

  @Test
  void anErrorOfLettuceEndsTheCall() {
    Error error = new NoSuchMethodError("injected");
    try (RedisClient lettuce =
            new RedisClient() {
              @Override
              public StatefulRedisConnection<String, String> connect() {
                throw error;
              }
            };
        Dlock dlock = LettuceLocks.create(lettuce)) {
      assertEquals(error, assertThrows(DlockException.class, dlock.getLock(key)::lock).getCause());
    }
  }

  @Test
  void aWaitEndsWhenLettuceIsShutDown() throws Exception {
    call("DLOCK.ACQUIRE", key, "blocker", "600000");
    RedisClient lettuce = RedisClient.create(RedisURI.create(HOST, PORT));
    try (Dlock dlock = LettuceLocks.create(lettuce)) {
      var waiter = dlock.request(key).acquireAsync(Server.LONG);
      Server.awaitWaiters(key, 1);
      lettuce.shutdown();
      Throwable cause = assertThrows(ExecutionException.class, waiter::get).getCause();
      assertEquals(DlockException.class, cause.getClass());
      String refusal = assertThrows(DlockException.class, dlock.getLock(key)::lock).getMessage();
      assertTrue(refusal.contains("has been shut down"), refusal);
    }
  }

  @Test
  void aPollStaysWithinLettucesOwnTimeout() throws Exception {
    RedisURI uri = RedisURI.create(HOST, PORT);
    uri.setTimeout(Duration.ofMillis(1_900));
    try (RedisClient lettuce = RedisClient.create(uri);
        Dlock dlock = LettuceLocks.create(lettuce)) {
      lettuce.setOptions(ClientOptions.builder().timeoutOptions(TimeoutOptions.enabled()).build());
      long newestBefore = (Long) call("CLIENT", "ID");
      Hold hold = dlock.request(key).acquire();
      await(
          "a connection that has outlasted several polls",
          () ->
              ((String) call("CLIENT", "LIST"))
                  .lines()
                  .filter(line -> line.matches(".* age=([4-9]|\\d\\d) .* cmd=dlock.poll .*"))
                  .anyMatch(line -> Long.parseLong(line.split("[= ]")[1]) > newestBefore));
      hold.close();
    }
  }

  @ParameterizedTest
  @CsvSource({"lettuce, jedis-|commons-pool", "jedis, lettuce-|netty-|reactor-"})
  void oneLibraryWorksWithoutTheOther(String library, String absent) throws Exception {
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(entry -> !new File(entry).getName().matches("(" + absent + "|spring-).*"))
            .collect(Collectors.joining(File.pathSeparator));
    Process driver = Server.java(classPath, "dlock.driver.Driver", library, "port=" + PORT).start();
    try (PrintStream requests = new PrintStream(driver.getOutputStream(), true);
        BufferedReader answers = driver.inputReader()) {
      assertEquals("ready", answers.readLine());
      requests.println("a count keys=" + key + " counter=" + key + ":n workers=2 rounds=5");
      assertEquals("a counted", answers.readLine());
    } finally {
      driver.destroyForcibly();
    }
  }
}
