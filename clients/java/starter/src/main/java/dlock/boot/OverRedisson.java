package dlock.boot;

import dlock.DlockOptions;
import dlock.internal.BlockingTransport;
import dlock.internal.Command;
import dlock.internal.Engine;
import dlock.internal.Failure;
import dlock.internal.Threads;
import dlock.internal.Time;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.redisson.Redisson;
import org.redisson.RedissonObject;
import org.redisson.client.RedisException;
import org.redisson.client.codec.StringCodec;
import org.redisson.client.protocol.RedisCommand;
import org.redisson.client.protocol.decoder.ObjectListReplayDecoder;
import org.redisson.command.CommandAsyncExecutor;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/** Sends through Redisson itself, because its Spring connection refuses commands of modules. */
final class OverRedisson extends BlockingTransport {
  /** Redisson has no class for an error reply. It appends the connection to the reply's text. */
  private static final Pattern ERROR_REPLY = Pattern.compile("([A-Z]+ .*?)\\. channel: ");

  private final CommandAsyncExecutor executor;

  private OverRedisson(Threads threads, CommandAsyncExecutor executor) {
    super(threads);
    this.executor = executor;
  }

  /** Redisson does not stop with the context, so the application's own client serves. */
  static DlockConnection.Client client(Object factory, DlockOptions options) {
    try (RedisConnection connection = ((RedisConnectionFactory) factory).getConnection()) {
      Redisson redisson = (Redisson) connection.getNativeConnection();
      Engine engine =
          new Engine(
              options,
              threads -> new OverRedisson(threads, redisson.getCommandExecutor()),
              // This applies the client's NameMapper, and sends nothing.
              key -> ((RedissonObject) redisson.getBucket(key)).getRawName());
      return new DlockConnection.Client(engine, () -> {});
    }
  }

  @Override
  protected Object execute(Command command) {
    var type = new RedisCommand<>(command.name(), new ObjectListReplayDecoder<>());
    Object[] arguments = command.arguments().toArray();
    return executor
        .writeAsync(command.key(), StringCodec.INSTANCE, type, arguments)
        .toCompletableFuture()
        .join();
  }

  @Override
  protected Failure failure(Throwable thrown) {
    String message = NestedExceptionUtils.getMostSpecificCause(thrown).getMessage();
    Matcher reply = ERROR_REPLY.matcher(String.valueOf(message));
    return reply.lookingAt()
        ? Failure.reply(reply.group(1))
        : Failure.of(thrown, Void.class, RedisException.class);
  }

  @Override
  public long longestBlock() {
    return executor.getServiceManager().getConfig().getTimeout() * Time.MILLI / 2;
  }
}
