package dlock.boot;

import dlock.Dlock;
import dlock.DlockException;
import dlock.Hold;
import dlock.LockGraceException;
import java.time.Duration;
import java.util.Map;

/** The result of taking a shared hold and releasing it. The failure is null if both worked. */
record Probe(DlockException failure) {
  static Probe of(Dlock dlock, String key) {
    try {
      dlock.request(key).shared().lease(Duration.ofSeconds(10)).tryAcquire().ifPresent(Hold::close);
      return new Probe(null);
    } catch (DlockException e) {
      return new Probe(e);
    }
  }

  /** A grace ends by itself, and a restart of the application would not shorten it. */
  String status() {
    return failure == null || failure instanceof LockGraceException ? "UP" : "DOWN";
  }

  Map<String, String> details() {
    return failure == null ? Map.of() : Map.of("reason", failure.getMessage());
  }
}
