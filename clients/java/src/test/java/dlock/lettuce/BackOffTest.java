package dlock.lettuce;

import static dlock.internal.Time.MILLI;
import static dlock.internal.Time.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.Dlock;
import dlock.Server;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisConnectionException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulRedisConnection;
import java.util.UUID;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class BackOffTest {
  private final BackOff backOff = new BackOff(0);

  /** Asks four times a second, as a wait does. */
  private long attempts(long fromSecond, long toSecond, boolean isRenewal) {
    return LongStream.range(4 * fromSecond, 4 * toSecond)
        .filter(tick -> backOff.allows(tick * SECOND / 4, isRenewal))
        .count();
  }

  @Test
  void aLongOutageGetsFewAttemptsButARenewalGetsOneEachSecond() {
    assertTrue(attempts(0, 60, false) < 30);
    assertEquals(15, attempts(60, 120, false));
    assertEquals(20, attempts(120, 140, true));
  }

  @Test
  void theNextOutageStartsAfresh() {
    attempts(0, 60, false);
    assertEquals(4, attempts(70, 71, false));
    attempts(71, 130, false);
    backOff.reset();
    assertEquals(4, attempts(130, 131, false));
  }

  @Test
  void aWaitConnectsLessOftenAndStillGetsItsLock() throws Exception {
    try (RedisClient lettuce = new BackAfterAPause();
        Dlock dlock = LettuceLocks.create(lettuce)) {
      dlock.request("test:" + UUID.randomUUID()).acquire().close();
    }
  }

  /** It refuses until it has been left alone for longer than a wait pauses by itself. */
  private static final class BackAfterAPause extends RedisClient {
    private Long askedAt;
    private boolean isBack;

    @Override
    public synchronized StatefulRedisConnection<String, String> connect() {
      isBack |= askedAt != null && System.nanoTime() - askedAt > 550 * MILLI;
      askedAt = System.nanoTime();
      if (!isBack) {
        throw new RedisConnectionException("refused");
      }
      return connect(RedisURI.create(Server.HOST, Server.PORT));
    }
  }
}
