package dlock;

import static dlock.Server.awaitWaiters;
import static dlock.Server.call;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.junit.jupiter.api.Test;

/** What a lock does that the stand-in cannot show. */
class ServerOnlyTest extends ClientTest {
  @Test
  void lockDoesNotReturnWhenItsWaitIsCancelled() throws Exception {
    block(key);
    var waiter = background(() -> assertThrows(LockBusyException.class, dlock.getLock(key)::lock));
    awaitWaiters(key, 1);
    call("DLOCK.CANCEL", key, dlock.inspect(key).waiters().get(0).owner());
    waiter.get();
  }

  @Test
  void aBusyTryIsOneCommand() {
    call("DLOCK.ACQUIRE", key, "blocker", "600000");
    assertFalse(dlock.getLock(key).tryLock());
    // The close waits for any clean-up.
    dlock.close();
    String stats = (String) call("INFO", "commandstats");
    try (Dlock second = connect()) {
      assertFalse(second.getLock(key).tryLock());
    }
    assertEquals(sideCommands(stats), sideCommands((String) call("INFO", "commandstats")));
  }

  private static List<String> sideCommands(String stats) {
    return stats
        .lines()
        .filter(line -> line.matches("(?i)cmdstat_dlock.(poll|abandon):.*"))
        .map(line -> line.split(",")[0])
        .sorted()
        .toList();
  }

  @Test
  void anotherKindOfLockIsLockedOnlyIfItCountsAsBusy() {
    jedis.set(key, "held by an old process");
    assertThrows(DlockException.class, dlock.getLock(key)::isLocked);
    try (Dlock moving = connect(DlockOptions.defaults().otherLocksAreBusy(true))) {
      assertTrue(moving.getLock(key).isLocked());
    }
  }
}
