package dlock.jedis;

import dlock.internal.BlockingTransport;
import dlock.internal.Command;
import dlock.internal.Failure;
import dlock.internal.Threads;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.util.SafeEncoder;

/** Lets the user's client find the server for each command, as under Sentinel or in a cluster. */
final class RoutedTransport extends BlockingTransport {
  private final UnifiedJedis client;

  RoutedTransport(Threads threads, UnifiedJedis client) {
    super(threads);
    this.client = client;
  }

  @Override
  @SuppressWarnings("deprecation") // Before Jedis 8, its replacement needs a class that 8 removed.
  protected Object execute(Command command) {
    byte[] key = SafeEncoder.encode(command.key());
    return client.sendCommand(key, JedisCommands.name(command), JedisCommands.arguments(command));
  }

  @Override
  protected Failure failure(Throwable thrown) {
    return JedisCommands.failure(thrown);
  }
}
