package dlock.shedlock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dlock.Dlock;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisClient;
import io.lettuce.core.api.sync.RedisCommands;
import java.util.UUID;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.test.support.AbstractExtensibleLockProviderIntegrationTest;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;

/** Runs the tests that ShedLock has for every provider. */
class ShedLockSuiteTest extends AbstractExtensibleLockProviderIntegrationTest {
  private static RedisClient client;
  private static RedisCommands<String, String> redis;
  private static Dlock dlock;

  private final String prefix = UUID.randomUUID() + ":";

  @BeforeAll
  static void connect() {
    client = RedisClient.create("redis://127.0.0.1:" + System.getenv("DLOCK_TEST_PORT"));
    redis = client.connect().sync();
    dlock = LettuceLocks.create(client);
    // Some of the tests have leases that are shorter than the time to connect.
    dlock.request("shedlock:warm-up").tryAcquire().orElseThrow().close();
  }

  @AfterAll
  static void disconnect() {
    dlock.close();
    client.close();
  }

  @Override
  protected ExtensibleLockProvider getLockProvider() {
    return new DlockLockProvider(dlock, prefix);
  }

  @Override
  protected void assertLocked(String name) {
    assertEquals(1, redis.exists(prefix + name), name + " is free");
  }

  @Override
  protected void assertUnlocked(String name) {
    assertEquals(0, redis.exists(prefix + name), name + " is held");
  }
}
