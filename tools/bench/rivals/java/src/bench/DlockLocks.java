package bench;

import dlock.Dlock;
import dlock.jedis.JedisLocks;
import dlock.lettuce.LettuceLocks;

/** DLOCK's client and the library under it, both at their defaults. Its one lock is fair. */
final class DlockLocks {
  private DlockLocks() {}

  static Locks overLettuce(int port) {
    return of(LettuceLocks.create(io.lettuce.core.RedisClient.create("redis://127.0.0.1:" + port)));
  }

  static Locks overJedis(int port) {
    return of(JedisLocks.create(redis.clients.jedis.RedisClient.create("127.0.0.1", port)));
  }

  private static Locks of(Dlock dlock) {
    return new Locks(dlock::getLock, dlock::getLock);
  }
}
