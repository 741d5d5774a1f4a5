package tickets;

import dlock.Dlock;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/**
 * The mistake. Spring commits after the method returns, and so after the lock is released. The next
 * holder can then read a stock that does not show this sale yet. No lock service can prevent that.
 */
@Service
class LockInsideShop implements Shop {
  private final Dlock dlock;
  private final JdbcClient jdbc;

  LockInsideShop(Dlock dlock, JdbcClient jdbc) {
    this.dlock = dlock;
    this.jdbc = jdbc;
  }

  @Override
  @Transactional
  public Outcome buy(String concert, Buyer buyer) throws InterruptedException {
    Lock lock = dlock.getLock(Shop.lockKey(concert));
    if (!lock.tryLock(buyer.patience().toMillis(), TimeUnit.MILLISECONDS)) {
      return Outcome.BUSY;
    }
    try {
      int units =
          jdbc.sql("SELECT units FROM example_stock WHERE id = ?")
              .param(concert)
              .query(Integer.class)
              .single();
      buyer.afterRead().run();
      if (units == 0) {
        return Outcome.SOLD_OUT;
      }
      jdbc.sql("UPDATE example_stock SET units = ? WHERE id = ?")
          .params(units - 1, concert)
          .update();
      jdbc.sql("INSERT INTO example_ticket VALUES (?, ?)").params(concert, buyer.name()).update();
    } finally {
      lock.unlock();
    }
    buyer.beforeCommit().run();
    return Outcome.TICKET;
  }
}
