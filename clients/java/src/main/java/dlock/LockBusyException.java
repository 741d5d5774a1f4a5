package dlock;

/** Somebody else has the lock, and the wait ran out. */
public final class LockBusyException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public LockBusyException(String message) {
    super(message);
  }
}
