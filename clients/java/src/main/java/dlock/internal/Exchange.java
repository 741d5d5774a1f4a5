package dlock.internal;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;

/** One sending of a command. The transport ends it once, with an answer or a failure. */
public final class Exchange {
  private final Command command;
  private final BiConsumer<Exchange, Reply> listener;
  private final long sentAt = Time.now();
  private final AtomicBoolean claimed = new AtomicBoolean();
  private volatile Object connection;

  Exchange(Command command, BiConsumer<Exchange, Reply> listener) {
    this.command = command;
    this.listener = listener;
  }

  public Command command() {
    return command;
  }

  /** A moment no later than the command's sending. */
  public long sentAt() {
    return sentAt;
  }

  /** Takes the right to write the command. It is refused if the engine has withdrawn it. */
  public boolean claim(Object connection) {
    this.connection = connection;
    return claimed.compareAndSet(false, true);
  }

  public boolean isClaimed() {
    return claimed.get();
  }

  /** The connection that was named in the claim, or null before that. */
  public Object connection() {
    return connection;
  }

  /** Ends a claimed exchange. An array counts as null if it holds a null, and else as 0. */
  public void answer(Long value) {
    listener.accept(this, new Reply(value, null, sentAt));
  }

  /** Ends a claimed exchange. */
  public void fail(Failure failure) {
    listener.accept(this, new Reply(null, failure, sentAt));
  }

  /** Ends the exchange if nobody has claimed it, so that it is never written. */
  public void withdraw(Failure failure) {
    if (claimed.compareAndSet(false, true)) {
      fail(failure);
    }
  }
}
