package dlock.internal;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** One command of the module. It does not change once it has been sent. */
public final class Command {
  /** The commands that the client uses. */
  public enum Name {
    ACQUIRE,
    MACQUIRE,
    RENEW,
    MRENEW,
    RELEASE,
    MRELEASE,
    DOWNGRADE,
    CANCEL;

    private final byte[] bytes = ("DLOCK." + name()).getBytes(StandardCharsets.US_ASCII);

    public byte[] bytes() {
      return bytes;
    }
  }

  private final Name name;
  private final int keyIndex;
  private final List<String> arguments = new ArrayList<>();

  private Command(Name single, Name multiple, List<String> keys, String owner) {
    name = keys.size() == 1 ? single : multiple;
    keyIndex = keys.size() == 1 ? 0 : 1;
    if (keys.size() > 1) {
      add(keys.size());
    }
    arguments.addAll(keys);
    add(owner);
  }

  static Command acquire(Terms terms, String owner, long[] holding) {
    Command command = new Command(Name.ACQUIRE, Name.MACQUIRE, terms.keys(), owner);
    command.add(terms.lease()).add("IDEMPOTENT");
    if (terms.shared()) {
      command.add("SHARED");
    }
    command.option("LIMIT", terms.limit()).option("WEIGHT", terms.weight());
    command.option("MINHOLD", terms.minHold()).option("MAXHOLD", terms.maxHold());
    command.option("HOLDING", holding.length);
    for (long token : holding) {
      command.add(token);
    }
    return command;
  }

  static Command renew(List<String> keys, String owner, long token, long lease) {
    return new Command(Name.RENEW, Name.MRENEW, keys, owner).add(lease).option("TOKEN", token);
  }

  /** With the token 0, it releases whichever hold the owner has. */
  static Command release(List<String> keys, String owner, long token) {
    Command command = new Command(Name.RELEASE, Name.MRELEASE, keys, owner);
    return command.option("TOKEN", token).add("DEPTH").add("0");
  }

  static Command downgrade(String key, String owner, long token) {
    return new Command(Name.DOWNGRADE, null, List.of(key), owner).option("TOKEN", token);
  }

  static Command cancel(List<String> keys, String owner) {
    return new Command(Name.CANCEL, null, keys.subList(0, 1), owner);
  }

  Command queue(long millis, String channel) {
    return option("QUEUE", millis).add(channel);
  }

  Command keep(long millis) {
    return option("KEEP", millis);
  }

  boolean acquires() {
    return name == Name.ACQUIRE || name == Name.MACQUIRE;
  }

  public Name name() {
    return name;
  }

  public List<String> arguments() {
    return arguments;
  }

  /** Where the first key is among the arguments. A cluster routes by it. */
  public int keyIndex() {
    return keyIndex;
  }

  public String key() {
    return arguments.get(keyIndex);
  }

  private Command option(String word, long value) {
    return value == 0 ? this : add(word).add(value);
  }

  private Command add(long number) {
    return add(Long.toString(number));
  }

  private Command add(String argument) {
    arguments.add(argument);
    return this;
  }
}
