package dlock.internal;

import dlock.DeadlockException;
import dlock.DeniedException;
import dlock.DlockException;
import dlock.LockGraceException;
import dlock.LockLostException;
import dlock.NoModuleException;
import dlock.UnavailableException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/** Why a command failed, in the same terms for both libraries. */
public final class Failure {
  static final Failure TIMED_OUT = new Failure(null, "no reply in time", null, true);
  static final Failure WITHDRAWN = new Failure(null, "no connection in time", null, false);

  private static final int MOST_CAUSES = 32;
  private static final Set<String> TRANSIENT =
      Set.of(
          "READONLY",
          "NOREPLICAS",
          "TRYAGAIN",
          "CLUSTERDOWN",
          "LOADING",
          "BUSY",
          "MASTERDOWN",
          "MISCONF",
          "UNBLOCKED");

  /** The first word of an error reply, or null for trouble with the connection. */
  private final String code;

  private final String message;
  private final Throwable cause;
  private final boolean mayHaveRun;

  private Failure(String code, String message, Throwable cause, boolean mayHaveRun) {
    this.code = code;
    this.message = message;
    this.cause = cause;
    this.mayHaveRun = mayHaveRun;
  }

  /**
   * Reads a library's exception. Both libraries wrap an error reply to {@code AUTH} or {@code
   * SELECT}, so the whole chain is searched.
   *
   * @param errorReply the library's class for an error reply
   * @param written whether the command may have left this process
   */
  public static Failure of(Throwable thrown, Class<?> errorReply, boolean written) {
    if (!written && thrown instanceof IllegalStateException) {
      // The library's client cannot work as it is set up, so to wait would not help.
      return new Failure("MISUSE", thrown.toString(), null, false);
    }
    List<Throwable> chain = new ArrayList<>(List.of(thrown));
    for (int i = 0; i < chain.size() && i < MOST_CAUSES; i++) {
      Throwable link = chain.get(i);
      if (errorReply.isInstance(link) && link.getMessage() != null) {
        // The exception is left out, because its message may quote a key with no escaping.
        return new Failure(link.getMessage().split(" ", 2)[0], link.getMessage(), null, false);
      }
      if (link.getCause() != null) {
        chain.add(link.getCause());
      }
      chain.addAll(List.of(link.getSuppressed()));
    }
    return new Failure(null, chain.get(chain.size() - 1).toString(), thrown, written);
  }

  /** The connection ended, with no exception to show for it. */
  public static Failure disconnected() {
    return new Failure(null, "the connection was closed", null, false);
  }

  /** The same failure with no code, for a redirection that a cluster client could not finish. */
  public Failure asTransient() {
    return new Failure(null, message, cause, mayHaveRun);
  }

  public boolean is(String code) {
    return code.equals(this.code);
  }

  boolean mayHaveRun() {
    return mayHaveRun;
  }

  public boolean isTransient() {
    return code == null
        || TRANSIENT.contains(code)
        || message.startsWith("ERR max number of clients");
  }

  /** Whether the user may run the command, but not with the channel of {@code QUEUE}. */
  boolean forbidsChannel() {
    return is("NOPERM") && message.endsWith("the channel of QUEUE");
  }

  DlockException toException(List<String> keys) {
    String text = Text.lock(keys) + ": " + Text.escape(message);
    if (isTransient()) {
      return new UnavailableException("the server is unavailable for " + text, cause);
    }
    String lower = message.toLowerCase(Locale.ROOT);
    if (lower.startsWith("err unknown command") && lower.contains("dlock.")) {
      return new NoModuleException("the server does not have the DLOCK module");
    }
    if (lower.startsWith("err auth ") || lower.startsWith("err invalid password")) {
      return new DeniedException(text);
    }
    return switch (code) {
      case "GRACE" -> new LockGraceException(text);
      case "DEADLOCK" -> new DeadlockException(text);
      case "NOTHELD" -> new LockLostException(text);
      case "NOAUTH", "WRONGPASS", "NOPERM" -> new DeniedException(text);
      default -> new DlockException(text);
    };
  }
}
