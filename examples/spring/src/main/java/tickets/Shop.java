package tickets;

/** Sells the tickets of a concert, one to each buyer. */
interface Shop {
  Outcome buy(String concert, Buyer buyer);

  /** The name of the lock that guards a concert's stock. */
  static String lockKey(String concert) {
    return "tickets:" + concert;
  }

  /** What a buyer is told. */
  enum Outcome {
    TICKET,
    SOLD_OUT,
    LOCK_LOST
  }
}
