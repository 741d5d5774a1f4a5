package dlock.jedis;

import java.util.Arrays;
import java.util.Iterator;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.args.Rawable;
import redis.clients.jedis.params.ScanParams;
import redis.clients.jedis.util.SafeEncoder;

/**
 * Finds the key that a client's {@code keyPreProcessor} makes of a name. Jedis applies it only to
 * its own commands, and has no getter for it. But it shows a command's arguments to that command's
 * parameters. So this begins an {@code SSCAN}, whose parameters end it before anything is sent.
 */
final class JedisKeys {
  private JedisKeys() {}

  static String actualKey(UnifiedJedis client, String name) {
    try {
      client.sscan(name, ScanParams.SCAN_POINTER_START, new Probe());
    } catch (Found found) {
      String key = SafeEncoder.encode(found.key);
      if (!Arrays.equals(SafeEncoder.encode(key), found.key)) {
        throw new IllegalArgumentException("the keyPreProcessor made a key that is not UTF-8");
      }
      return key;
    }
    throw new IllegalStateException("this Jedis client does not show which key it would use");
  }

  private static final class Probe extends ScanParams {
    @Override
    public void addParams(CommandArguments arguments) {
      Iterator<Rawable> words = arguments.iterator();
      words.next();
      throw new Found(words.next().getRaw());
    }
  }

  private static final class Found extends RuntimeException {
    private static final long serialVersionUID = 1L;

    final byte[] key;

    Found(byte[] key) {
      super(null, null, false, false);
      this.key = key;
    }
  }
}
