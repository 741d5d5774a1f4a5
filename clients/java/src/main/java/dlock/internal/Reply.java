package dlock.internal;

/** How a command ended: with a failure, or else with a value that may be null. */
record Reply(Long value, Failure failure, long sentAt) {
  /** Whether this reply to a holder's command says that the hold is gone. */
  boolean notHeld() {
    return failure == null ? value == null : failure.is("NOTHELD") || failure.is("WRONGTYPE");
  }

  /** Whether the command may yet succeed if it is sent again. */
  boolean isTransient() {
    return failure != null && failure.isTransient();
  }
}
