package dlock.internal;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;

/** Makes owners, {@code HOST:PID:UUID#label}. */
final class Owners {
  private static final String PREFIX =
      host().strip().replaceAll("[^!-~]|[:#]", "_") + ":" + ProcessHandle.current().pid() + ":";

  // An owner must be unique but is no secret, so a count is mixed into one random UUID.
  private final UUID seed = UUID.randomUUID();
  private final AtomicLong count = new AtomicLong();

  String next(String label) {
    long low = seed.getLeastSignificantBits() ^ count.getAndIncrement();
    String owner = PREFIX + new UUID(seed.getMostSignificantBits(), low);
    return label.isEmpty() ? owner : owner + "#" + label;
  }

  private static String host() {
    try {
      // The JDK's way looks the name up in DNS, which can be slow or fail in a container.
      Path linux = Path.of("/proc/sys/kernel/hostname");
      return Files.isReadable(linux)
          ? Files.readString(linux)
          : InetAddress.getLocalHost().getHostName();
    } catch (IOException e) {
      return "unknown";
    }
  }
}
