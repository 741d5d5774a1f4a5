package dlock.shedlock;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.Dlock;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisClient;
import java.util.UUID;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.test.support.AbstractExtensibleLockProviderIntegrationTest;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import redis.clients.jedis.Jedis;

/** Runs the tests that ShedLock has for every provider. */
class ShedLockSuiteTest extends AbstractExtensibleLockProviderIntegrationTest {
  private static RedisClient client;
  private static Jedis redis;
  private static Dlock dlock;

  private final String prefix = UUID.randomUUID() + ":";

  @BeforeAll
  static void connect() throws InterruptedException {
    String url = "redis://127.0.0.1:" + System.getenv("DLOCK_TEST_PORT");
    client = RedisClient.create(url);
    redis = new Jedis(url);
    dlock = LettuceLocks.create(client);
    // Some of the tests have leases that are shorter than the time to connect.
    dlock.request("shedlock:warm-up").acquire().close();
  }

  @AfterAll
  static void disconnect() {
    dlock.close();
    client.close();
    redis.close();
  }

  @Override
  protected ExtensibleLockProvider getLockProvider() {
    return new DlockLockProvider(dlock, prefix);
  }

  @Override
  protected void assertLocked(String name) {
    assertTrue(isHeld(name), name + " is free");
  }

  @Override
  protected void assertUnlocked(String name) {
    assertFalse(isHeld(name), name + " is held");
  }

  /** {@code EXISTS} would still find a lock whose lease has just ended, until the timer runs. */
  private boolean isHeld(String name) {
    return redis.sendCommand(() -> "DLOCK.INFO".getBytes(UTF_8), prefix + name) != null;
  }
}
