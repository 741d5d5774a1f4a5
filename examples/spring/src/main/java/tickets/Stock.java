package tickets;

import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;
import tickets.Shop.Outcome;

/** Reads the stock and then writes it, so two sales at the same time can sell the same seat. */
@Repository
class Stock {
  private final JdbcClient jdbc;

  Stock(JdbcClient jdbc) {
    this.jdbc = jdbc;
  }

  Outcome sell(String concert, Buyer buyer) {
    int units =
        jdbc.sql("SELECT units FROM example_stock WHERE id = ?")
            .param(concert)
            .query(Integer.class)
            .single();
    buyer.afterRead().run();
    if (units == 0) {
      return Outcome.SOLD_OUT;
    }
    jdbc.sql("UPDATE example_stock SET units = ? WHERE id = ?").params(units - 1, concert).update();
    jdbc.sql("INSERT INTO example_ticket VALUES (?, ?)").params(concert, buyer.name()).update();
    return Outcome.TICKET;
  }
}
