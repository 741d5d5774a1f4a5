package dlock.internal;

/** Counts the acquires of one owner that have had no reply, and so may still reach the server. */
final class Unanswered {
  private int sent;
  private int open;
  private boolean accepted;
  private volatile Runnable onReply;

  synchronized void sent() {
    sent++;
    open++;
  }

  void ended(Reply reply) {
    if (reply.failure() != null && reply.failure().mayHaveRun()) {
      return;
    }
    synchronized (this) {
      open--;
      accepted |= reply.failure() == null;
    }
    Runnable listener = onReply;
    if (listener != null) {
      listener.run();
    }
  }

  /** A message can overtake the reply. It answers the acquire too, if there was only one. */
  synchronized void grantedByMessage() {
    if (sent == 1) {
      open = 0;
    }
  }

  synchronized boolean any() {
    return open > 0;
  }

  /** Whether the owner may have, or may yet get, a place or a hold. */
  synchronized boolean mayHaveEffect() {
    return accepted || open > 0;
  }

  void onReply(Runnable listener) {
    onReply = listener;
  }
}
