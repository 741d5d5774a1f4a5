package dlock.internal;

/** What the engine needs from a Redis library. No method blocks or throws. */
public interface Transport {
  /** Makes a transport, which does not connect yet. */
  interface Factory {
    /** The transport calls {@code onDisconnect} when it loses or drops a command connection. */
    Transport create(Scheduler scheduler, Runnable onDisconnect);
  }

  /** Hears what happens to one subscription. */
  interface Subscriber {
    void onSubscribed();

    void onMessage(String message);

    /** The subscription has failed or broken, for good. This may come more than once. */
    void onEnded(Failure failure);
  }

  /** Sends a command once. After {@code READONLY}, later ones go over a new connection. */
  void send(Exchange exchange);

  /**
   * Reports a command whose reply is overdue, so that a dead connection can be replaced.
   *
   * @return whether to send it again, because that would take another connection
   */
  boolean stalled(Exchange exchange);

  /** Subscribes on a connection of its own, and returns what closes that connection. */
  Runnable subscribe(String channel, Subscriber subscriber);

  void close();
}
