import dlock.Dlock;
import dlock.Hold;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.RedisClient;
import java.time.Duration;

/** Takes a lock in a project that has only Lettuce. */
final class WithLettuce {
  public static void main(String[] args) throws InterruptedException {
    try (RedisClient redis = RedisClient.create(args[0]);
        Dlock dlock = LettuceLocks.create(redis);
        Hold hold = dlock.request("installed").acquire(Duration.ofSeconds(60))) {
      if (dlock.request("installed").tryAcquire().isPresent()) {
        throw new AssertionError("The lock was granted twice.");
      }
      System.out.println("Lettuce alone took the token " + hold.token());
    }
  }
}
