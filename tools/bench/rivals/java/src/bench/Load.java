package bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.function.Function;
import java.util.function.IntFunction;

/** The load in Java. tools/bench/src/load/fleet.rs describes its input and output. */
public final class Load {
  private Load() {}

  /** The exit is explicit, because the libraries' threads would keep the JVM alive. */
  public static void main(String[] args) {
    try {
      serve(args[0], new Guard(Path.of(args[1])));
      System.exit(0);
    } catch (Throwable e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  private static void serve(String library, Guard guard) throws Exception {
    Map<Integer, Locks> clients = new HashMap<>();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      int port = Integer.parseInt(words[0]);
      int pool = Integer.parseInt(words[6]);
      Locks locks = clients.computeIfAbsent(port, absent -> connect(library, port, pool));
      Function<String, Lock> named = words[1].equals("fair") ? locks.fair() : locks.plain();
      boolean hot = words[2].equals("hot");
      String prefix = library + ":" + words[1] + ":";
      long pid = ProcessHandle.current().pid();
      IntFunction<Lock> lockOf = thread -> named.apply(prefix + (hot ? "hot" : pid + ":" + thread));
      Round round = new Round(Long.parseLong(words[4]), Long.parseLong(words[5]));
      Round.Tally tally = round.run(Integer.parseInt(words[3]), lockOf, hot ? guard : () -> {});
      System.out.println(tally.inTime() + " " + tally.all() + " " + tally.longestWait());
    }
  }

  private static Locks connect(String library, int port, int pool) {
    return switch (library) {
      case "lettuce" -> DlockLocks.overLettuce(port);
      case "jedis" -> DlockLocks.overJedis(port);
      case "redisson" -> RedissonLocks.connect(port, pool);
      default -> throw new IllegalArgumentException("unknown library: " + library);
    };
  }
}
