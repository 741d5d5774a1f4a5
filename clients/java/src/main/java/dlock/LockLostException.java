package dlock;

/** The hold has ended, or could not be renewed in time. Somebody else may have the lock. */
public final class LockLostException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public LockLostException(String message) {
    super(message);
  }
}
