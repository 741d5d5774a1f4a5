package dlock.lettuce;

import dlock.internal.Command;
import dlock.internal.Failure;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisException;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.CommandOutput;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/** Puts the module's commands in Lettuce's types, and reads its exceptions. */
final class LettuceCommands {
  private LettuceCommands() {}

  static AsyncCommand<String, String, Object> of(Command command) {
    CommandArgs<String, String> args = new CommandArgs<>(StringCodec.UTF8);
    List<String> arguments = command.arguments();
    for (int i = 0; i < arguments.size(); i++) {
      if (i == command.keyIndex()) {
        args.addKey(arguments.get(i));
      } else {
        args.add(arguments.get(i).getBytes(StandardCharsets.UTF_8));
      }
    }
    return new AsyncCommand<>(
        new io.lettuce.core.protocol.Command<>(new Keyword(command.name()), new Output(), args));
  }

  static Failure failure(Throwable thrown) {
    return Failure.of(thrown, RedisCommandExecutionException.class, RedisException.class);
  }

  /** Lettuce calls {@code name} up to version 6.4, and {@code toString} from then on. */
  @SuppressWarnings("deprecation")
  private record Keyword(String name) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return name.getBytes(StandardCharsets.US_ASCII);
    }

    @Override
    public String toString() {
      return name;
    }
  }

  /** Any reply. Lettuce's own outputs make no difference between a value and an array of one. */
  private static final class Output extends CommandOutput<String, String, Object> {
    private record Array(List<Object> items, int length) {}

    private final Deque<Array> unfinished = new ArrayDeque<>(4);

    Output() {
      super(StringCodec.UTF8, null);
    }

    @Override
    public void set(long integer) {
      add(integer);
    }

    @Override
    public void set(ByteBuffer bytes) {
      add(bytes == null ? null : ByteArrayCodec.INSTANCE.decodeValue(bytes));
    }

    @Override
    public void multi(int length) {
      List<Object> items = length < 0 ? null : new ArrayList<>(length);
      add(items);
      if (length > 0) {
        unfinished.push(new Array(items, length));
      }
    }

    private void add(Object value) {
      Array array = unfinished.peek();
      if (array == null) {
        output = value;
      } else if (array.items.add(value) && array.items.size() == array.length) {
        unfinished.pop();
      }
    }
  }
}
