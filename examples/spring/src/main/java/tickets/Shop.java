package tickets;

/** Sells the tickets of a concert, one to each buyer. */
interface Shop {
  Outcome buy(String concert, Buyer buyer) throws InterruptedException;

  /** The name of the lock that guards a concert's stock. */
  static String lockKey(String concert) {
    return "tickets:" + concert;
  }

  /** What a buyer is told. */
  enum Outcome {
    TICKET,
    SOLD_OUT,
    BUSY,
    STALE_TOKEN
  }
}
