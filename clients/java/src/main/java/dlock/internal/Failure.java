package dlock.internal;

import dlock.DeadlockException;
import dlock.DeniedException;
import dlock.DlockException;
import dlock.LockBusyException;
import dlock.LockGraceException;
import dlock.LockLostException;
import dlock.NoModuleException;
import dlock.UnavailableException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeoutException;

/** Why a command failed, in the same terms for every library. Users never see this class. */
public final class Failure extends RuntimeException {
  public static final Failure OVERDUE = temporary("no reply in time");
  static final Failure CLOSED = new Failure("", "the Dlock is closed", null, false, false);
  static final Failure GIVEN_UP = new Failure("", "the caller gave up", null, false, false);
  static final Failure FOREIGN = reply("TIMEOUT the key has another kind of lock");

  private static final long serialVersionUID = 1L;
  private static final int MOST_CAUSES = 32;

  /** The first word of an error reply, or else empty. */
  private final String code;

  private final boolean isTemporary;
  private final boolean isAnswer;

  private Failure(
      String code, String message, Throwable cause, boolean isTemporary, boolean isAnswer) {
    super(message, cause, false, false);
    this.code = code;
    this.isTemporary = isTemporary;
    this.isAnswer = isAnswer;
  }

  static Failure temporary(String message) {
    return new Failure("", message, null, true, false);
  }

  /** Reads an error reply, or the status of an outcome. */
  public static Failure reply(String text) {
    String code = text.split(" ", 2)[0];
    boolean isTemporary =
        switch (code) {
          case "READONLY", "NOREPLICAS", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "LOADING", "BUSY",
              "MOVED", "ASK", "UNBLOCKED", "MISCONF", "NOSESSION", "TOOMANY" -> true;
          default -> text.startsWith("ERR max number of clients");
        };
    return new Failure(code, text, null, isTemporary, true);
  }

  /**
   * Reads what a library has thrown. Libraries wrap an error reply to {@code AUTH} or {@code
   * SELECT}, so all the causes are searched. Anything unforeseen is final: waiting would not help.
   *
   * @param errorReply the library's class for an error reply
   * @param ownException the base class of the library's exceptions
   */
  public static Failure of(Throwable thrown, Class<?> errorReply, Class<?> ownException) {
    List<Throwable> chain = new ArrayList<>(List.of(thrown));
    boolean isTemporary = false;
    for (int i = 0; i < chain.size() && i < MOST_CAUSES; i++) {
      Throwable link = chain.get(i);
      if (link instanceof Error) {
        return of(link);
      }
      if (errorReply.isInstance(link) && link.getMessage() != null) {
        // The exception is left out, because its message may quote a key with no escaping.
        return reply(link.getMessage());
      }
      isTemporary |= ownException.isInstance(link) || link instanceof IOException;
      isTemporary |= link instanceof TimeoutException || link instanceof CancellationException;
      if (link.getCause() != null) {
        chain.add(link.getCause());
      }
      chain.addAll(List.of(link.getSuppressed()));
    }
    return new Failure("", chain.get(chain.size() - 1).toString(), thrown, isTemporary, false);
  }

  /** Reads what a future has failed with. */
  static Failure of(Throwable thrown) {
    if (thrown instanceof CompletionException && thrown.getCause() != null) {
      return of(thrown.getCause());
    }
    return thrown instanceof Failure failure
        ? failure
        : new Failure("", thrown.toString(), thrown, false, false);
  }

  /** The same failure, for a request that the server has not answered with it. */
  Failure secondHand() {
    return new Failure(code, getMessage(), getCause(), isTemporary, false);
  }

  public boolean is(String code) {
    return code.equals(this.code);
  }

  public boolean isTemporary() {
    return isTemporary;
  }

  /** Whether the server has refused the request. If not, it may have run, or may still run. */
  public boolean isAnswer() {
    return isAnswer;
  }

  boolean isBusy() {
    return is("TIMEOUT") || is("CANCELLED");
  }

  /** Whether a holder that gets this has lost its hold. */
  boolean isLoss() {
    return is("NOTHELD") || is("WRONGTYPE");
  }

  RuntimeException toException(List<String> keys) {
    String message = getMessage();
    String text = Text.lock(keys) + ": " + Text.escape(message);
    if (this == CLOSED) {
      return new IllegalStateException(message);
    }
    if (isTemporary) {
      return new UnavailableException("the server is unavailable for " + text, getCause());
    }
    if (isBusy()) {
      String sentence = Text.escape(message.substring(code.length()));
      return new LockBusyException(Text.lock(keys) + " is busy:" + sentence);
    }
    if (message.startsWith("ERR unknown command") || message.contains("unknown option 'SESSION'")) {
      return new NoModuleException("the server needs the DLOCK module, 0.3.0 or later");
    }
    if (message.startsWith("ERR AUTH ") || message.startsWith("ERR invalid password")) {
      return new DeniedException(text);
    }
    return switch (code) {
      case "GRACE" -> new LockGraceException(text);
      case "DEADLOCK" -> new DeadlockException(text);
      case "NOTHELD" -> new LockLostException(text);
      case "NOAUTH", "WRONGPASS", "NOPERM" -> new DeniedException(text);
      default -> new DlockException(text, getCause());
    };
  }
}
