package dlock;

import static dlock.ClientTest.HOST;
import static dlock.ClientTest.PORT;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;
import java.io.BufferedReader;
import java.io.File;
import java.io.PrintStream;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import redis.clients.jedis.Connection;
import redis.clients.jedis.RedisClient;

/** What is particular to one of the two libraries. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class LibrariesTest {
  private final String key = "test:" + UUID.randomUUID();

  @Test
  void theTimeLimitHoldsWhenTheUserHasEmptiedThePool() throws Exception {
    DlockOptions options = DlockOptions.defaults().timeout(Duration.ofSeconds(1));
    try (RedisClient jedis = RedisClient.create(HOST, PORT);
        Dlock dlock = JedisLocks.create(jedis, options)) {
      List<Connection> all = Stream.generate(jedis.getPool()::getResource).limit(8).toList();
      assertThrows(UnavailableException.class, dlock.request(key)::tryAcquire);
      all.forEach(Connection::close);
      dlock.request(key).acquire(Duration.ofSeconds(10)).close();
      assertFalse(jedis.exists(key));
    }
  }

  @Test
  void aPooledConnectionKeepsTheUsersTimeout() {
    try (RedisClient jedis = RedisClient.create(HOST, PORT);
        Dlock dlock = JedisLocks.create(jedis)) {
      dlock.request(key).tryAcquire().orElseThrow().close();
      try (Connection used = jedis.getPool().getResource()) {
        assertEquals(2_000, used.getSoTimeout());
      }
    }
  }

  @Test
  void aLettuceClientWithNoAddressIsNotWaitedFor() {
    try (io.lettuce.core.RedisClient lettuce = io.lettuce.core.RedisClient.create();
        Dlock dlock = LettuceLocks.create(lettuce)) {
      DlockException refused = assertThrows(DlockException.class, dlock.request(key)::acquire);
      assertTrue(refused.getMessage().contains("RedisURI"), refused.getMessage());
    }
  }

  @ParameterizedTest
  @CsvSource({"lettuce, jedis-|commons-pool", "jedis, lettuce-|netty-|reactor-"})
  void oneLibraryWorksWithoutTheOther(String library, String absent) throws Exception {
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(entry -> !new File(entry).getName().matches("(" + absent + "|spring-).*"))
            .collect(Collectors.joining(File.pathSeparator));
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Process driver =
        new ProcessBuilder(java, "-cp", classPath, "dlock.driver.Driver", library, "port=" + PORT)
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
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
