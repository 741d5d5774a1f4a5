package tickets;

import dlock.Dlock;
import java.util.concurrent.locks.Lock;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/**
 * The mistake. Spring commits after the method returns, and so after the lock is released. The next
 * holder can then read a stock that does not show this sale yet. No lock service can prevent that.
 */
@Service
class LockInsideShop implements Shop {
  private final Dlock dlock;
  private final Stock stock;

  LockInsideShop(Dlock dlock, Stock stock) {
    this.dlock = dlock;
    this.stock = stock;
  }

  @Override
  @Transactional
  public Outcome buy(String concert, Buyer buyer) {
    Outcome outcome;
    Lock lock = dlock.getLock(Shop.lockKey(concert));
    lock.lock();
    try {
      outcome = stock.sell(concert, buyer);
    } finally {
      lock.unlock();
    }
    buyer.beforeCommit().run();
    return outcome;
  }
}
