package tickets;

import java.util.OptionalInt;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;
import org.springframework.transaction.annotation.Transactional;

/** A stock that refuses a holder whose lock has moved on, as docs/guarantees.md describes. */
@Repository
class FencedStock {
  private final JdbcClient jdbc;

  FencedStock(JdbcClient jdbc) {
    this.jdbc = jdbc;
  }

  /** Records the token, which shuts out every earlier holder. It is empty for a stale token. */
  @Transactional
  public OptionalInt read(String concert, long token) {
    int rows =
        jdbc.sql("UPDATE example_stock SET fence = :token WHERE id = :id AND fence <= :token")
            .param("token", token)
            .param("id", concert)
            .update();
    if (rows == 0) {
      return OptionalInt.empty();
    }
    // H2 has no RETURNING. The update keeps the row locked, so a second statement is as good.
    return OptionalInt.of(
        jdbc.sql("SELECT units FROM example_stock WHERE id = ?")
            .param(concert)
            .query(Integer.class)
            .single());
  }

  /** Writes the new stock and the ticket, or neither if a later holder has read the stock. */
  @Transactional
  public boolean sell(String concert, long token, int unitsLeft, Buyer buyer) {
    int rows =
        jdbc.sql("UPDATE example_stock SET units = :units WHERE id = :id AND fence = :token")
            .param("units", unitsLeft)
            .param("id", concert)
            .param("token", token)
            .update();
    if (rows == 0) {
      return false;
    }
    jdbc.sql("INSERT INTO example_ticket VALUES (?, ?)").params(concert, buyer.name()).update();
    buyer.beforeCommit().run();
    return true;
  }
}
