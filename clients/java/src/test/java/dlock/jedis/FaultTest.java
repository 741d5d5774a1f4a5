package dlock.jedis;

import static dlock.Server.LONG;
import static dlock.Server.awaitFree;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.Dlock;
import dlock.DlockException;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.Server;
import dlock.UnavailableException;
import dlock.internal.Command;
import dlock.internal.Engine;
import dlock.internal.Transport;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import redis.clients.jedis.UnifiedJedis;

/** A library that fails in ways that nobody foresees, in front of a real server. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class FaultTest {
  private static final Error ERROR = new NoSuchMethodError("injected");

  enum Fault {
    THROWS,
    FAILS_AFTER_THE_SERVER_HAS_RUN_IT,
    REPLIES_WITH_NONSENSE,
    NEVER_REPLIES
  }

  private final String key = "test:" + UUID.randomUUID();
  private final UnifiedJedis jedis = Server.pooledJedis();
  private final Dlock dlock =
      new Engine(
          DlockOptions.defaults().timeout(Duration.ofSeconds(2)),
          threads -> new Faulty(new RoutedTransport(threads, jedis)));
  private volatile Fault fault;
  private volatile String victim;
  private volatile boolean isLasting;

  @AfterEach
  void disconnect() {
    dlock.close();
    jedis.close();
  }

  @ParameterizedTest
  @EnumSource
  void aFaultAtAnyStepLeavesNothingHeldAndNothingBroken(Fault kind) throws Exception {
    fault = kind;
    for (String step : new String[] {"ACQUIRE", "POLL", "RENEW", "DOWNGRADE", "RELEASE"}) {
      victim = "DLOCK." + step;
      // This makes the request wait, so that it needs a poll.
      if (step.equals("POLL")) {
        Server.call("DLOCK.ACQUIRE", key, "blocker", "1000");
      }
      try (Hold hold = dlock.request(key).lease(LONG).acquire()) {
        Server.await("a poll", () -> !"DLOCK.POLL".equals(victim));
        hold.renew(LONG);
        hold.downgrade();
      } catch (DlockException expected) {
        // What matters is that the call has ended.
      }
      assertEquals(null, victim);
      awaitFree(key);
    }
    dlock.request(key).acquire().close();
  }

  @Test
  void anErrorEndsEvenAWaitWithNoLimit() {
    fault = Fault.THROWS;
    victim = "DLOCK.ACQUIRE";
    isLasting = true;
    assertSame(ERROR, assertThrows(DlockException.class, dlock.getLock(key)::lock).getCause());
  }

  @Test
  void silenceEndsAtTheTimeLimit() {
    fault = Fault.NEVER_REPLIES;
    victim = "DLOCK.ACQUIRE";
    isLasting = true;
    assertThrows(UnavailableException.class, dlock.request(key)::tryAcquire);
    awaitFree(key);
  }

  @Test
  void renewalGoesOnAfterAnError() throws Exception {
    fault = Fault.THROWS;
    victim = "DLOCK.RENEW";
    try (Hold hold = dlock.request(key).lease(Duration.ofSeconds(4)).acquire()) {
      long end = System.nanoTime() + hold.timeLeft().plusMillis(500).toNanos();
      Server.await("a renewal", () -> System.nanoTime() + hold.timeLeft().toNanos() - end > 0);
      assertTrue(victim == null && !hold.timeLeft().isZero());
    }
  }

  private final class Faulty implements Transport {
    private final Transport real;

    Faulty(Transport real) {
      this.real = real;
    }

    @Override
    public CompletableFuture<Object> send(Command command) {
      return inject(command, () -> real.send(command));
    }

    @Override
    public CompletableFuture<Object> poll(Command command) {
      return inject(command, () -> real.poll(command));
    }

    private CompletableFuture<Object> inject(
        Command command, Supplier<CompletableFuture<Object>> sending) {
      if (!command.name().equals(victim)) {
        return sending.get();
      }
      victim = isLasting ? victim : null;
      return switch (fault) {
        case THROWS -> throw ERROR;
        case FAILS_AFTER_THE_SERVER_HAS_RUN_IT ->
            sending.get().thenCompose(reply -> CompletableFuture.failedFuture(ERROR));
        case REPLIES_WITH_NONSENSE -> sending.get().thenApply(reply -> "nonsense");
        case NEVER_REPLIES -> sending.get().newIncompleteFuture();
      };
    }

    @Override
    public long longestBlock() {
      return real.longestBlock();
    }

    @Override
    public void disconnect() {
      real.disconnect();
    }
  }
}
