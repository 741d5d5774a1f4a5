package dlock;

/** The server grants nothing for now, after a failover or a restart. */
public final class LockGraceException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public LockGraceException(String message) {
    super(message);
  }
}
