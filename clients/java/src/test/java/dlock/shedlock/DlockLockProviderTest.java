package dlock.shedlock;

import static java.time.Duration.ZERO;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.Dlock;
import dlock.DlockException;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.Server;
import dlock.jedis.JedisLocks;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.LockException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import redis.clients.jedis.UnifiedJedis;

/** What ShedLock's own tests leave open. */
class DlockLockProviderTest {
  private static final Duration PATIENCE = Duration.ofSeconds(20);

  private final UnifiedJedis redis = Server.pooledJedis();
  private final Dlock dlock = JedisLocks.create(redis);
  private final String name = UUID.randomUUID().toString();
  private final String key = "job-lock:default:" + name;

  @AfterEach
  void disconnect() {
    dlock.close();
    redis.close();
  }

  private Optional<SimpleLock> lock(Dlock through, Duration atMost, Duration atLeast) {
    return new DlockLockProvider(through)
        .lock(new LockConfiguration(Instant.now(), name, atMost, atLeast));
  }

  @Test
  void theMinimumOutlivesTheProcess() {
    try (Dlock other = JedisLocks.create(redis)) {
      lock(other, ofMinutes(2), ofMinutes(1)).orElseThrow().unlock();
    }
    assertTrue(lock(dlock, ofMinutes(1), ZERO).isEmpty());
  }

  @Test
  void aRaisedMinimumOutlivesTheProcess() {
    try (Dlock other = JedisLocks.create(redis)) {
      SimpleLock first = lock(other, ofMinutes(2), ZERO).orElseThrow();
      first.extend(ofMinutes(2), ofMinutes(1)).orElseThrow().unlock();
    }
    assertTrue(lock(dlock, ofMinutes(1), ZERO).isEmpty());
  }

  @Test
  void aRaisedMinimumEndsLongBeforeTheLease() throws InterruptedException {
    SimpleLock first = lock(dlock, ofMinutes(5), ZERO).orElseThrow();
    long start = System.nanoTime();
    first.extend(ofMinutes(5), ofMillis(600)).orElseThrow().unlock();

    dlock.request(key).acquire(PATIENCE).close();
    Duration waited = Duration.ofNanos(System.nanoTime() - start);
    assertTrue(waited.toMillis() >= 595, "free after " + waited);
  }

  @Test
  void aJobThatOverranCannotTouchTheNextRun() {
    SimpleLock overran = lock(dlock, ofMillis(500), ZERO).orElseThrow();
    try (Hold next = dlock.request(key).acquireAsync(PATIENCE).join()) {
      overran.unlock();
      next.renew(ofMinutes(1));
      assertTrue(redis.exists(key));
    }
  }

  @Test
  void aLeaseThatIsShorterThanARoundTripGivesARealLock() {
    Server.await(
        "a lock that the server still has",
        () ->
            lock(dlock, ofMillis(1), ZERO).isPresent()
                && Server.info(key, "holders") instanceof List<?> holders
                && holders.get(0) instanceof List<?> hold
                && (Long) hold.get(hold.indexOf("ttl_ms") + 1) > 1);
  }

  @Test
  void aJobThatEndsDuringTheShutdownReleasesItsLock() {
    SimpleLock running = lock(dlock, ofMinutes(5), ZERO).orElseThrow();
    dlock.close();
    assertTrue(redis.exists(key));
    running.unlock();
    assertFalse(redis.exists(key));
  }

  @Test
  void aRunThatIsSkippedInAGraceIsLoggedButABusyOneIsNot() throws Exception {
    List<LogRecord> records = new ArrayList<>();
    Logger logger = Logger.getLogger(DlockLockProvider.class.getName());
    logger.setFilter(record -> !records.add(record));
    SimpleLock running = lock(dlock, ofMinutes(1), ZERO).orElseThrow();
    assertTrue(lock(dlock, ofMinutes(1), ZERO).isEmpty());
    running.unlock();
    assertEquals(List.of(), records);

    String setting = "dlock.failover-grace-ms";
    String usual = (String) ((List<?>) Server.call("CONFIG", "GET", setting)).get(1);
    try (ServerSocket silent = new ServerSocket(0, 2, InetAddress.getByName(Server.HOST))) {
      Server.call("CONFIG", "SET", setting, "45000");
      Server.call("REPLICAOF", Server.HOST, Integer.toString(silent.getLocalPort()));
      Server.call("REPLICAOF", "NO", "ONE");
      assertTrue(lock(dlock, ofMinutes(1), ZERO).isEmpty());
    } finally {
      Server.call("DLOCK.GRACE", "END");
      Server.call("CONFIG", "SET", setting, usual);
      logger.setFilter(null);
    }
    assertEquals(Level.WARNING, records.get(0).getLevel());
    String cause = (String) records.get(0).getParameters()[0];
    assertTrue(cause.contains(name) && cause.contains("GRACE"), cause);
  }

  @Test
  void aBrokenLockCannotBeExtended() {
    SimpleLock broken = lock(dlock, ofMinutes(1), ZERO).orElseThrow();
    assertEquals(1, redis.del(key));
    assertTrue(broken.extend(ofMinutes(1), ZERO).isEmpty());
    assertFalse(redis.exists(key));
  }

  @Test
  void theLockOfAnotherProviderIsAnErrorUnlessItCountsAsBusy() {
    redis.set(key, "held by an old process");
    var error = assertThrows(LockException.class, () -> lock(dlock, ofMinutes(1), ZERO));
    assertInstanceOf(DlockException.class, error.getCause());

    try (Dlock moving = JedisLocks.create(redis, DlockOptions.defaults().otherLocksAreBusy(true))) {
      assertTrue(lock(moving, ofMinutes(1), ZERO).isEmpty());
    }
  }
}
