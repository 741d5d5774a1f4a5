package dlock;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletionStage;

/**
 * A granted lock, which lasts until it is closed or lost. It is safe for several threads. Keep a
 * reference to it: once it is garbage, it is no longer renewed.
 */
public interface Hold extends AutoCloseable {
  /** Returns the keys, each once. */
  List<String> keys();

  /** Returns the name of this acquisition on the server, {@code HOST:PID:UUID#label}. */
  String owner();

  /** Returns the fencing token, which is higher for each later hold. */
  long token();

  /** Returns how long the hold is sure to last, or zero if it is lost or closed. It is local. */
  Duration timeLeft();

  /**
   * Makes the hold last at least this long from now, within its maximum. It never shortens it.
   *
   * @return the new {@link #timeLeft}
   * @throws LockLostException if the hold is lost
   * @throws IllegalStateException if it was closed or detached
   */
  Duration renew(Duration lease);

  /**
   * Returns a stage that completes with the reason when the hold is lost, which is final. It never
   * completes for a hold that is closed or detached first. Its callbacks may block.
   */
  CompletionStage<LockLostException> onLost();

  /**
   * Makes an exclusive hold shared, with the same token and no gap.
   *
   * @throws LockLostException if the hold is lost
   * @throws IllegalStateException if it was closed or detached
   */
  void downgrade();

  /**
   * Stops renewing the hold, and makes {@link #close} do nothing. Somebody else can {@linkplain
   * LockRequest#resume resume} it before its lease ends.
   */
  void detach();

  /**
   * Releases the hold, even a lost one. It ignores interrupts, and a second call does nothing.
   *
   * @throws LockLostException if the hold was lost, so the work under it may not have been alone
   * @throws UnavailableException if the server did not answer. The release is then repeated in the
   *     background.
   */
  @Override
  void close();
}
