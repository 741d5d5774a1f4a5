package dlock.boot;

import dlock.DlockOptions;
import dlock.internal.BlockingTransport;
import dlock.internal.Command;
import dlock.internal.Engine;
import dlock.internal.Failure;
import dlock.internal.Threads;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.commands.ProtocolCommand;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.util.SafeEncoder;

/** Sends over a copy of Spring's factory, whose pool the application cannot use up. */
final class OverJedis extends BlockingTransport {
  private final JedisConnectionFactory factory;

  private OverJedis(Threads threads, JedisConnectionFactory factory) {
    super(threads);
    this.factory = factory;
  }

  static DlockConnection.Client client(Object bean, DlockOptions options) {
    // A copy would lack what a subclass adds, such as its way to log in.
    boolean isPlain = bean.getClass() == JedisConnectionFactory.class;
    var factory = isPlain ? copy((JedisConnectionFactory) bean) : (JedisConnectionFactory) bean;
    Engine engine = new Engine(options, threads -> new OverJedis(threads, factory));
    return new DlockConnection.Client(engine, isPlain ? factory::destroy : () -> {});
  }

  private static JedisConnectionFactory copy(JedisConnectionFactory original) {
    JedisClientConfiguration settings = original.getClientConfiguration();
    JedisConnectionFactory copy;
    if (original.isRedisClusterAware()) {
      copy = new JedisConnectionFactory(original.getClusterConfiguration(), settings);
    } else if (original.isRedisSentinelAware()) {
      copy = new JedisConnectionFactory(original.getSentinelConfiguration(), settings);
    } else {
      copy = new JedisConnectionFactory(original.getStandaloneConfiguration(), settings);
    }
    copy.afterPropertiesSet();
    copy.start();
    return copy;
  }

  /** Spring's own {@code execute} cannot route a command whose key is not its first argument. */
  @Override
  @SuppressWarnings("deprecation") // Before Jedis 8, its replacement needs a class that 8 removed.
  protected Object execute(Command command) {
    ProtocolCommand name = () -> SafeEncoder.encode(command.name());
    byte[][] arguments = SafeEncoder.encodeMany(command.arguments().toArray(String[]::new));
    try (RedisConnection connection = factory.getConnection()) {
      return connection.getNativeConnection() instanceof UnifiedJedis routed
          ? routed.sendCommand(arguments[command.keyIndex()], name, arguments)
          : sendOn((Jedis) connection.getNativeConnection(), name, arguments);
    }
  }

  private Object sendOn(Jedis jedis, ProtocolCommand name, byte[][] arguments) {
    try {
      return jedis.sendCommand(name, arguments);
    } catch (JedisDataException e) {
      if (failure(e).is("READONLY")) {
        // The server has become a replica, and a new connection may lead to the primary.
        jedis.getConnection().setBroken();
      }
      throw e;
    }
  }

  @Override
  protected Failure failure(Throwable thrown) {
    return Failure.of(thrown, JedisDataException.class, JedisException.class);
  }
}
