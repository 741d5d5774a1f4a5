import dlock.Dlock;
import dlock.Hold;
import dlock.jedis.JedisLocks;
import java.time.Duration;
import redis.clients.jedis.RedisClient;

/** Takes a lock in a project that has only Jedis. */
final class WithJedis {
  public static void main(String[] args) throws InterruptedException {
    try (RedisClient redis = RedisClient.create(args[0]);
        Dlock dlock = JedisLocks.create(redis);
        Hold hold = dlock.request("installed").acquire(Duration.ofSeconds(60))) {
      if (dlock.request("installed").tryAcquire().isPresent()) {
        throw new AssertionError("The lock was granted twice.");
      }
      System.out.println("Jedis alone took the token " + hold.token());
    }
  }
}
