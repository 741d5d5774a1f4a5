package dlock.driver;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The {@code name=value} words of the command line or of a request. */
final class Fields {
  private final Map<String, String> values = new HashMap<>();

  Fields(String[] words, int first) {
    for (int i = first; i < words.length; i++) {
      String[] pair = words[i].split("=", 2);
      values.put(pair[0], pair[1]);
    }
  }

  boolean has(String name) {
    return values.containsKey(name);
  }

  /** Returns null for an absent field. */
  String text(String name) {
    return values.get(name);
  }

  int number(String name) {
    return Integer.parseInt(text(name));
  }

  Duration time(String name) {
    return Duration.ofMillis(Long.parseLong(text(name)));
  }

  List<String> list(String name) {
    return List.of(text(name).split(","));
  }

  List<Integer> ports(String name) {
    return list(name).stream().map(Integer::valueOf).toList();
  }
}
