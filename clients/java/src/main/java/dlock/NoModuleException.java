package dlock;

/** The server does not have the DLOCK module, or has one older than 0.3.0. */
public final class NoModuleException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public NoModuleException(String message) {
    super(message);
  }
}
