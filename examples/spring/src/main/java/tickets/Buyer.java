package tickets;

import java.time.Duration;

/**
 * A customer, who waits for the lock for at most {@code patience}. A shop runs the two hooks at the
 * points where a real process may stall. They let the example make two purchases overlap every
 * time, and real code would not have them.
 */
record Buyer(String name, Duration patience, Runnable afterRead, Runnable beforeCommit) {
  Buyer(String name) {
    this(name, Duration.ofSeconds(30), () -> {}, () -> {});
  }

  Buyer withPatience(Duration time) {
    return new Buyer(name, time, afterRead, beforeCommit);
  }

  Buyer withAfterRead(Runnable hook) {
    return new Buyer(name, patience, hook, beforeCommit);
  }

  Buyer withBeforeCommit(Runnable hook) {
    return new Buyer(name, patience, afterRead, hook);
  }
}
