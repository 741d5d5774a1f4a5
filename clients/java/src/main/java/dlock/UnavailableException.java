package dlock;

/** The server did not answer in time, or takes no writes. */
public final class UnavailableException extends DlockException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception whose cause, which may be null, is the Redis library's last error. */
  public UnavailableException(String message, Throwable cause) {
    super(message, cause);
  }
}
