package dlock.internal;

import dlock.LockStatus;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** A map in the reply to {@code DLOCK.INFO}: that of the lock, of a holder or of a waiter. */
final class Info {
  private final Map<String, Object> fields = new HashMap<>();

  /** A map is a flat list, but for Jedis in RESP3 it is a list of entries. */
  private Info(Object reply) {
    for (Iterator<?> items = listOf(reply).iterator(); items.hasNext(); ) {
      Object item = items.next();
      if (item instanceof Map.Entry<?, ?> entry) {
        fields.put(Text.of(entry.getKey()), entry.getValue());
      } else {
        fields.put(Text.of(item), items.next());
      }
    }
  }

  static LockStatus status(Engine engine, String key) {
    Info lock = new Info(engine.call(Command.info(key, 0)));
    return new LockStatus(lock.list("holders", Info::holder), lock.list("waiters", Info::waiter));
  }

  /** Asks for all the holders, if the lock is held in that mode. */
  static List<LockStatus.Holder> holders(Engine engine, String key, boolean shared) {
    for (long count = 1; ; ) {
      Info lock = new Info(engine.call(Command.info(key, count)));
      if (!(shared ? "shared" : "exclusive").equals(Text.of(lock.fields.get("mode")))) {
        return List.of();
      }
      if (lock.number("holder_count") <= count) {
        return lock.list("holders", Info::holder);
      }
      count = 2 * lock.number("holder_count");
    }
  }

  private LockStatus.Holder holder() {
    boolean isRevoked = number("revoked") == 1;
    return new LockStatus.Holder(
        owner(), label(), number("token"), time("held_ms"), time("ttl_ms"), isRevoked);
  }

  private LockStatus.Waiter waiter() {
    return new LockStatus.Waiter(owner(), label(), time("waited_ms"));
  }

  private <T> List<T> list(String name, Function<Info, T> read) {
    return listOf(fields.get(name)).stream().map(Info::new).map(read).toList();
  }

  private String owner() {
    return Text.of(fields.get("owner"));
  }

  private String label() {
    String[] parts = owner().split("#", 2);
    return parts.length == 2 ? parts[1] : "";
  }

  private long number(String name) {
    return (Long) fields.get(name);
  }

  private Duration time(String name) {
    return Duration.ofMillis(number(name));
  }

  private static List<?> listOf(Object reply) {
    return reply == null ? List.of() : (List<?>) reply;
  }
}
