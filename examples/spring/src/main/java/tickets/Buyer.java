package tickets;

/**
 * A customer. A shop runs the two hooks at the points where a real process may stall. They let the
 * example make two purchases overlap every time, and real code would not have them.
 */
record Buyer(String name, Runnable afterRead, Runnable beforeCommit) {
  Buyer(String name) {
    this(name, () -> {}, () -> {});
  }

  Buyer withAfterRead(Runnable hook) {
    return new Buyer(name, hook, beforeCommit);
  }

  Buyer withBeforeCommit(Runnable hook) {
    return new Buyer(name, afterRead, hook);
  }
}
