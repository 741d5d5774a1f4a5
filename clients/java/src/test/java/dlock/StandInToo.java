package dlock;

import static dlock.Server.await;

import dlock.testing.StandIn;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the tests of a subclass on the stand-in too, which must behave as the server does. */
@ValueSource(strings = "stand-in")
abstract class StandInToo extends ClientTest {
  private final StandIn standIn = new StandIn();

  private boolean isStandIn() {
    return library.equals("stand-in");
  }

  @Override
  Dlock connect(DlockOptions options) {
    return isStandIn() ? standIn.connect(options) : super.connect(options);
  }

  @AfterEach
  void closeStandIn() {
    standIn.close();
  }

  void delete(String key) {
    if (isStandIn()) {
      standIn.lose(key);
    } else {
      jedis.del(key);
    }
  }

  Object mode(String key) {
    if (!isStandIn()) {
      return Server.mode(key);
    }
    boolean isShared = dlock.getReadWriteLock(key).readLock().isLocked();
    return isShared ? "shared" : dlock.getLock(key).isLocked() ? "exclusive" : null;
  }

  void awaitWaiters(String key, int count) {
    await(count + " waiters", () -> dlock.inspect(key).waiters().size() == count);
  }

  void awaitFree(String key) {
    await("a free lock", () -> mode(key) == null);
  }
}
