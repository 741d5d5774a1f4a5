import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.TimeoutException;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.exceptions.JedisConnectionException;
import redis.clients.jedis.exceptions.JedisException;

/** A fair lock. It is yours while {@code validUntil - System.nanoTime() > 0}. */
public record Hold(RedisClient redis, String key, String owner, long token, long validUntil)
    implements AutoCloseable {
  public static Hold acquire(RedisClient redis, String key, Duration lease, Duration wait)
      throws InterruptedException, TimeoutException {
    String owner = UUID.randomUUID().toString();
    try {
      // It sleeps, because WAIT would keep a pooled connection.
      for (long start = System.nanoTime(); ; Thread.sleep(5)) {
        long sent = System.nanoTime();
        Object reply;
        try {
          reply = send(redis, "ACQUIRE", key, owner, lease.toMillis(), "KEEP", 3000, "IDEMPOTENT");
        } catch (JedisException e) {
          boolean lost = e instanceof JedisConnectionException;
          if (!lost && !e.getMessage().startsWith("NOREPLICAS")) throw e;
          reply = e;
        }
        if (reply instanceof Long t) return new Hold(redis, key, owner, t, sent + lease.toNanos());
        if (System.nanoTime() - start >= wait.toNanos())
          throw new TimeoutException(key + ": " + (reply == null ? "busy" : reply));
      }
    } catch (InterruptedException | TimeoutException | JedisException e) {
      try {
        send(redis, "ABANDON", key, owner); // The reply to a grant may have been lost.
      } catch (JedisException unreachable) { /* What is left runs out by itself. */ }
      throw e;
    }
  }

  @Override
  public void close() {
    send(redis, "RELEASE", key, owner, "TOKEN", token, "DEPTH", 0);
  }

  private static Object send(RedisClient redis, String verb, String key, Object... rest) {
    var command = new CommandArguments(("DLOCK." + verb)::getBytes).key(key).addObjects(rest);
    try {
      return redis.executeCommand(command);
    } catch (JedisConnectionException e) { // Jedis does not resend.
      redis.getPool().clear(); // The idle connections are likely to be broken too.
      return redis.executeCommand(command);
    }
  }
}
