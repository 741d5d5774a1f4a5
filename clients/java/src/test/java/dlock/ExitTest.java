package dlock;

import static dlock.Server.LONG;
import static dlock.Server.mode;
import static org.junit.jupiter.api.Assertions.assertEquals;

import dlock.jedis.JedisLocks;
import java.util.UUID;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a program leaves on the server, if it exits while it holds. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ExitTest {
  @ParameterizedTest
  @CsvSource({"return,", "exit,", "close,", "exit-beside-a-worker, exclusive"})
  void aHoldIsReleasedIfItsCodeHasStopped(String ending, String mode) throws Exception {
    String key = "test:" + UUID.randomUUID();
    String classPath = System.getProperty("java.class.path");
    Process program = Server.java(classPath, Program.class.getName(), key, ending).start();
    try {
      assertEquals(0, program.waitFor());
    } finally {
      program.destroyForcibly();
    }
    assertEquals(mode, mode(key));
    assertEquals("exclusive", mode(key + ":timed"));
    assertEquals("exclusive", mode(key + ":async"));
  }

  static final class Program {
    static Hold kept;

    public static void main(String[] args) throws InterruptedException {
      Dlock dlock = JedisLocks.create(Server.pooledJedis());
      dlock.request(args[0] + ":timed").lease(LONG).renewInBackground(false).acquire();
      dlock.request(args[0] + ":async").lease(LONG).acquireAsync(LONG).join();
      kept = dlock.request(args[0]).lease(LONG).acquire();
      if (args[1].equals("close")) {
        dlock.close();
      }
      if (args[1].endsWith("worker")) {
        new Thread(() -> LockSupport.parkNanos(LONG.toNanos())).start();
      }
      if (args[1].startsWith("exit")) {
        System.exit(0);
      }
    }
  }
}
