package dlock;

/** The password is wrong or missing, or an ACL forbids the command or the key. */
public final class DeniedException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public DeniedException(String message) {
    super(message);
  }
}
