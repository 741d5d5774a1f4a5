package dlock.internal;

import java.nio.charset.StandardCharsets;
import java.util.List;

/** Makes keys and the server's words safe to put in a log or on a terminal. */
final class Text {
  private static final int LONGEST = 300;

  private Text() {}

  /** Reads a string of a reply. Bytes that are not UTF-8 are replaced. */
  static String of(Object reply) {
    return reply instanceof byte[] raw ? new String(raw, StandardCharsets.UTF_8) : (String) reply;
  }

  static String lock(List<String> keys) {
    String first = "lock \"" + escape(keys.get(0)).replace("\"", "\\\"") + "\"";
    return keys.size() == 1 ? first : first + " and " + (keys.size() - 1) + " more";
  }

  static String escape(String text) {
    StringBuilder out = new StringBuilder();
    text.codePoints().limit(LONGEST).forEach(point -> append(out, point));
    return text.codePointCount(0, text.length()) > LONGEST ? out + "..." : out.toString();
  }

  private static void append(StringBuilder out, int point) {
    switch (Character.getType(point)) {
      case Character.CONTROL,
          Character.FORMAT,
          Character.SURROGATE,
          Character.LINE_SEPARATOR,
          Character.PARAGRAPH_SEPARATOR ->
          out.append(String.format("\\u%04x", point));
      default -> out.append(point == '\\' ? "\\\\" : Character.toString(point));
    }
  }
}
