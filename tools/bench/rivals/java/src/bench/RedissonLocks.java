package bench;

import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.Protocol;

/** Redisson, with the fastest of the settings that were tried. */
final class RedissonLocks {
  private static final int NETTY_THREADS = 2;

  private RedissonLocks() {}

  static Locks connect(int port, int pool) {
    Config config = new Config();
    config.setNettyThreads(NETTY_THREADS);
    config.setProtocol(Protocol.RESP3);
    config.setUseScriptCache(true);
    // DLOCK's default lock does not wait for the replica either.
    config.setCheckLockSyncedSlaves(false);
    config
        .useSingleServer()
        .setAddress("redis://127.0.0.1:" + port)
        .setConnectionPoolSize(pool)
        .setConnectionMinimumIdleSize(pool);
    RedissonClient client = Redisson.create(config);
    return new Locks(client::getLock, client::getFairLock);
  }
}
