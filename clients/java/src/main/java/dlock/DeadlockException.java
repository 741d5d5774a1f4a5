package dlock;

/** To wait would close a cycle. Release what you hold, and start again. */
public final class DeadlockException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public DeadlockException(String message) {
    super(message);
  }
}
