package tickets;

import dlock.boot.WithLock;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** The right way. The lock lasts until after the commit, and a lost lock makes the commit fail. */
@Service
class AnnotatedShop implements Shop {
  private final Stock stock;

  AnnotatedShop(Stock stock) {
    this.stock = stock;
  }

  @Override
  @WithLock("'tickets:' + #concert")
  @Transactional
  public Outcome buy(String concert, Buyer buyer) {
    Outcome outcome = stock.sell(concert, buyer);
    buyer.beforeCommit().run();
    return outcome;
  }
}
