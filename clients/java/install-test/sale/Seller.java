package sale;

import dlock.DlockException;
import dlock.boot.WithLock;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Transactional;

/** One of two processes that sell out two concerts, one without the annotation and one with it. */
@SpringBootApplication
public class Seller {
  private static final long PID = ProcessHandle.current().pid();
  private static final long PAUSE_NANOS = 10_000_000;
  private static final int THREADS = 4;

  private final JdbcTemplate jdbc;

  Seller(JdbcTemplate jdbc) {
    this.jdbc = jdbc;
  }

  /** Returns false if the concert is sold out. */
  @Transactional
  public boolean sell(String concert) {
    int units = jdbc.queryForObject("SELECT units FROM stock WHERE id = ?", int.class, concert);
    if (units == 0) {
      return false;
    }
    LockSupport.parkNanos(PAUSE_NANOS);
    jdbc.update("UPDATE stock SET units = ? WHERE id = ?", units - 1, concert);
    jdbc.update("INSERT INTO ticket (concert, seller) VALUES (?, ?)", concert, PID);
    return true;
  }

  @WithLock("'tickets:' + #concert")
  @Transactional
  public boolean sellWithLock(String concert) {
    return sell(concert);
  }

  public static void main(String[] args) {
    try (var context = SpringApplication.run(Seller.class, args)) {
      System.out.println(context.getBean(RedisConnectionFactory.class).getClass().getSimpleName());
      JdbcTemplate jdbc = context.getBean(JdbcTemplate.class);
      jdbc.update("INSERT INTO seller VALUES (?)", PID);
      while (jdbc.queryForObject("SELECT count(*) FROM seller", int.class) < 2) {
        LockSupport.parkNanos(PAUSE_NANOS);
      }
      Seller seller = context.getBean(Seller.class);
      sellOut(() -> seller.sell("unlocked"));
      sellOut(() -> seller.sellWithLock("locked"));
    }
  }

  private static void sellOut(BooleanSupplier sale) {
    List<CompletableFuture<Void>> clerks =
        Stream.generate(() -> CompletableFuture.runAsync(() -> repeat(sale), Seller::inNewThread))
            .limit(THREADS)
            .toList();
    clerks.forEach(CompletableFuture::join);
  }

  private static void inNewThread(Runnable task) {
    new Thread(task).start();
  }

  private static void repeat(BooleanSupplier sale) {
    for (boolean hasSeats = true; hasSeats; ) {
      try {
        hasSeats = sale.getAsBoolean();
      } catch (DlockException e) {
        System.out.println("Trying again after " + e);
      }
    }
  }
}
