package dlock.testing;

import dlock.internal.Command;
import java.util.List;

/** A command of the client, taken apart. {@code rest} is what follows the keys. */
record Arguments(List<String> keys, List<String> rest) {
  private static final long UNLIMITED = Long.MAX_VALUE / 2;

  static Arguments of(Command command) {
    List<String> all = command.arguments();
    int end = command.keyIndex() == 0 ? 1 : 1 + Integer.parseInt(all.get(0));
    return new Arguments(all.subList(command.keyIndex(), end), all.subList(end, all.size()));
  }

  String owner() {
    return rest.get(0);
  }

  long number(int index) {
    return Long.parseLong(rest.get(index));
  }

  long option(String word, long absent) {
    int index = rest.lastIndexOf(word);
    return index < 0 ? absent : number(index + 1);
  }

  Claim toClaim(long now, Claim.Listener listener) {
    List<Long> holding =
        rest.stream()
            .skip(rest.indexOf("HOLDING") + 2)
            .limit(option("HOLDING", 0))
            .map(Long::valueOf)
            .toList();
    return new Claim(
        keys,
        owner(),
        number(1),
        now,
        now + option("WAIT", 0),
        rest.contains("SHARED"),
        option("LIMIT", UNLIMITED),
        option("WEIGHT", 1),
        option("MINHOLD", 0),
        option("MAXHOLD", UNLIMITED),
        holding,
        listener);
  }
}
