package bench;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/**
 * The work under the hot lock: it adds one to a count in a file that all the JVMs map. Two holders
 * at once read the same count, and the second of them fails.
 */
final class Guard implements Runnable {
  private static final VarHandle LONGS =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  /** A holder stays for a moment, or an overlap would be too short to see. */
  private static final long HOLD_NANOS = 5_000;

  private final ByteBuffer count;

  Guard(Path path) throws IOException {
    try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      count = file.map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES);
    }
  }

  @Override
  public void run() {
    long before = (long) LONGS.getVolatile(count, 0);
    long start = System.nanoTime();
    while (System.nanoTime() - start < HOLD_NANOS) {
      Thread.onSpinWait();
    }
    if (!LONGS.compareAndSet(count, 0, before, before + 1)) {
      throw new IllegalStateException("two threads held the lock at once");
    }
  }
}
