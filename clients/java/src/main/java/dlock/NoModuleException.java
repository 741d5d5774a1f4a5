package dlock;

/** The server does not have the DLOCK module. */
public final class NoModuleException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public NoModuleException(String message) {
    super(message);
  }
}
