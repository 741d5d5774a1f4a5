package dlock.internal;

import java.util.concurrent.CompletableFuture;

/**
 * What the engine needs from a Redis library. No method may block.
 *
 * <p>A reply is null, a {@code Long}, a {@code String} or {@code byte[]}, or a {@code List} of
 * replies. Whatever the library throws goes through {@link Failure#of}.
 *
 * <p>The engine keeps the time limits, and resends. When a reply is overdue, it completes the
 * future itself, and the command then need not be sent.
 */
public interface Transport {
  /** Sends a command to the server that has its key. The server answers at once. */
  CompletableFuture<Object> send(Command command);

  /** Sends a poll, which blocks its connection. So it must not share one with {@link #send}. */
  CompletableFuture<Object> poll(Command command);

  /** Returns the nanoseconds that a poll can block for, within the library's own time-out. */
  long longestBlock();

  /** Closes the transport's own connections. A later command opens them again. */
  void disconnect();
}
