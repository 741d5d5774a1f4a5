package dlock.internal;

import java.util.ArrayList;
import java.util.List;

/** One command of the module. It does not change once it has been sent. */
public final class Command {
  private final String name;
  private final int keyIndex;
  private final List<String> arguments = new ArrayList<>();
  private long session;

  /** For several keys, it is the form of the command that starts with M. */
  private Command(String single, String multiple, List<String> keys) {
    name = keys.size() == 1 ? single : multiple;
    keyIndex = keys.size() == 1 ? 0 : 1;
    if (keys.size() > 1) {
      add(keys.size());
    }
    arguments.addAll(keys);
  }

  static Command acquire(Terms terms, String owner, long waitMillis, long[] holding) {
    Command command = new Command("DLOCK.ACQUIRE", "DLOCK.MACQUIRE", terms.keys());
    command.add(owner).add(terms.lease()).add("IDEMPOTENT").option("WAIT", waitMillis);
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
    Command command = new Command("DLOCK.RENEW", "DLOCK.MRENEW", keys);
    return command.add(owner).add(lease).option("TOKEN", token);
  }

  static Command release(List<String> keys, String owner, long token) {
    Command command = new Command("DLOCK.RELEASE", "DLOCK.MRELEASE", keys);
    return command.add(owner).option("TOKEN", token).add("DEPTH").add("0");
  }

  static Command abandon(List<String> keys, String owner) {
    return new Command("DLOCK.ABANDON", "DLOCK.MABANDON", keys).add(owner);
  }

  static Command check(String key, String owner, long token) {
    return new Command("DLOCK.CHECK", null, List.of(key)).add(owner).option("TOKEN", token);
  }

  static Command downgrade(String key, String owner, long token) {
    return new Command("DLOCK.DOWNGRADE", null, List.of(key)).add(owner).option("TOKEN", token);
  }

  /** With a count of 0, the server's default applies. */
  static Command info(String key, long count) {
    return new Command("DLOCK.INFO", null, List.of(key)).option("COUNT", count);
  }

  /** With no token, a resend could revoke the next holder. */
  static Command revoke(String key, long token) {
    return new Command("DLOCK.REVOKE", null, List.of(key)).option("TOKEN", token);
  }

  static Command poll(String key, String sessionName, long cursor, long millis) {
    return new Command("DLOCK.POLL", null, List.of(key)).add(sessionName).add(cursor).add(millis);
  }

  Command inSession(String sessionName, long number) {
    return add("SESSION").add(sessionName).add(number);
  }

  Command near(long session) {
    this.session = session;
    return this;
  }

  public String name() {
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

  /** The session that last served the key, or 0. Those of one session go to the same server. */
  public long session() {
    return session;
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
