package dlock;

/**
 * A request failed. A subclass names the cause. This class itself stands for any other refusal by
 * the server, such as {@code WRONGTYPE} or {@code OOM}.
 */
public class DlockException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception with no cause. */
  public DlockException(String message) {
    super(message);
  }

  /** Makes an exception with a cause, which may be null. */
  public DlockException(String message, Throwable cause) {
    super(message, cause);
  }
}
