package dlock.testing;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.DistributedLock;
import dlock.Hold;
import dlock.LockLostException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What only the stand-in has. The subclasses of {@code StandInToo} compare it with a server. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class StandInTest {
  private final StandIn standIn = new StandIn();
  private final DistributedLock lock = standIn.connect().getLock("k");

  @AfterEach
  void close() {
    standIn.close();
  }

  @Test
  void aBlockedLockIsBusyInThatStandInOnly() {
    Hold block = standIn.block("k");
    assertFalse(lock.tryLock());
    assertThrows(IllegalStateException.class, () -> standIn.block("k"));
    try (StandIn another = new StandIn()) {
      another.block("k");
    }
    block.close();
    assertTrue(lock.tryLock());
    lock.unlock();
  }

  @Test
  void theHolderKnowsOfItsLossAtOnce() {
    for (int round = 0; round < 500; round++) {
      lock.lock();
      standIn.lose("k");
      assertFalse(lock.isHeldByCurrentThread());
      assertThrows(LockLostException.class, lock::unlock);
    }
  }
}
