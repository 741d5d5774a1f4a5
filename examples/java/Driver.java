import java.time.Duration;
import java.util.Scanner;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeoutException;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.RedisClient;

/**
 * The tests drive the recipe through this program. Its argument is a port on loopback. Each line of
 * input is "release", or "HOW NAME LEASE_MS WAIT_MS", which starts a thread.
 */
final class Driver {
  private static final String KEY = "lock";
  private static final Semaphore RELEASES = new Semaphore(0);

  private static void run(RedisClient redis, String how, String name, long leaseMs, long waitMs)
      throws InterruptedException, TimeoutException {
    if (how.equals("raw")) {
      var acquire = new CommandArguments("DLOCK.ACQUIRE"::getBytes).key(KEY);
      if (redis.executeCommand(acquire.addObjects(name, leaseMs, "WAIT", waitMs)) == null) {
        throw new TimeoutException("busy");
      }
      System.out.println("held " + name);
      redis.executeCommand(new CommandArguments("DLOCK.RELEASE"::getBytes).key(KEY).add(name));
      return;
    }
    try (var hold = Hold.acquire(redis, KEY, Duration.ofMillis(leaseMs), Duration.ofMillis(waitMs))) {
      if (how.equals("pass")) {
        System.out.println("held " + name);
        return;
      }
      long leftMs = Duration.ofNanos(hold.validUntil() - System.nanoTime()).toMillis();
      System.out.println("held " + name + " " + hold.token() + " " + leftMs);
      RELEASES.acquire();
      if (how.equals("fail")) {
        throw new IllegalStateException("the work failed");
      }
    }
  }

  private static void report(RedisClient redis, String[] words) {
    try {
      run(redis, words[0], words[1], Long.parseLong(words[2]), Long.parseLong(words[3]));
      System.out.println("done " + words[1]);
    } catch (InterruptedException | TimeoutException | RuntimeException e) {
      System.out.println("failed " + words[1] + " " + e.getMessage());
    }
  }

  public static void main(String[] args) {
    var redis = RedisClient.create("127.0.0.1", Integer.parseInt(args[0]));
    redis.ping();
    System.out.println("ready");
    for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
      String[] words = lines.nextLine().split(" ");
      if (words[0].equals("release")) {
        RELEASES.release();
      } else {
        new Thread(() -> report(redis, words)).start();
      }
    }
    // Threads that still wait must not outlive the test.
    System.exit(0);
  }
}
