package tickets;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Plays the sales in {@link Sales} and exits. */
@SpringBootApplication
public class TicketSale {
  public static void main(String[] args) {
    SpringApplication.run(TicketSale.class, args).close();
  }
}
