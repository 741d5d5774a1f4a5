package tickets;

import dlock.Dlock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockLostException;
import java.util.OptionalInt;
import org.springframework.stereotype.Service;

/** The right way. Every transaction commits inside the lock, and the database checks the token. */
@Service
class LockOutsideShop implements Shop {
  private final Dlock dlock;
  private final FencedStock stock;

  LockOutsideShop(Dlock dlock, FencedStock stock) {
    this.dlock = dlock;
    this.stock = stock;
  }

  @Override
  public Outcome buy(String concert, Buyer buyer) throws InterruptedException {
    Outcome outcome = Outcome.BUSY;
    try (Hold hold = dlock.request(Shop.lockKey(concert)).acquire(buyer.patience())) {
      outcome = sell(concert, buyer, hold.token());
    } catch (LockBusyException | LockLostException e) {
      // Closing a lost hold throws. The database has judged the token, so its answer stands.
    }
    return outcome;
  }

  private Outcome sell(String concert, Buyer buyer, long token) {
    OptionalInt units = stock.read(concert, token);
    buyer.afterRead().run();
    if (units.isEmpty()) {
      return Outcome.STALE_TOKEN;
    }
    if (units.getAsInt() == 0) {
      return Outcome.SOLD_OUT;
    }
    boolean sold = stock.sell(concert, token, units.getAsInt() - 1, buyer);
    return sold ? Outcome.TICKET : Outcome.STALE_TOKEN;
  }
}
