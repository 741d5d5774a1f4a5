package dlock.lettuce;

import dlock.internal.Command;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.CommandOutput;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Puts the module's commands in Lettuce's types. */
final class LettuceCommands {
  private LettuceCommands() {}

  static AsyncCommand<String, String, Long> of(Command command) {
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

  private record Keyword(Command.Name command) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return command.bytes();
    }

    @Override
    public String toString() {
      return new String(getBytes(), StandardCharsets.US_ASCII);
    }
  }

  /** An integer, a null, or an array of them, which is null if any of them is. */
  private static final class Output extends CommandOutput<String, String, Long> {
    private boolean sawNull;

    Output() {
      super(StringCodec.UTF8, null);
    }

    @Override
    public void set(long integer) {
      output = sawNull ? null : Long.valueOf(integer);
    }

    @Override
    public void set(ByteBuffer bytes) {
      sawNull = true;
      output = null;
    }
  }
}
