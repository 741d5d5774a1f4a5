package dlock.jedis;

import dlock.internal.Command;
import dlock.internal.Failure;
import redis.clients.jedis.commands.ProtocolCommand;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.util.SafeEncoder;

/** Puts the module's commands in Jedis's types, and reads its exceptions. */
final class JedisCommands {
  private JedisCommands() {}

  static ProtocolCommand name(Command command) {
    return () -> SafeEncoder.encode(command.name());
  }

  static byte[][] arguments(Command command) {
    return SafeEncoder.encodeMany(command.arguments().toArray(String[]::new));
  }

  static Failure failure(Throwable thrown) {
    return Failure.of(thrown, JedisDataException.class, JedisException.class);
  }
}
