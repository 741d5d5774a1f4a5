package tickets;

import dlock.Dlock;
import dlock.LockLostException;
import dlock.boot.CurrentLock;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.springframework.boot.CommandLineRunner;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Component;
import tickets.Shop.Outcome;

/** Sends buyers to the shops at the worst moments, and prints what the database has afterwards. */
@Component
class Sales implements CommandLineRunner {
  private final Shop inside;
  private final Shop annotated;
  private final Dlock dlock;
  private final JdbcClient jdbc;
  private final StringRedisTemplate redis;

  Sales(
      Shop lockInsideShop,
      Shop annotatedShop,
      Dlock dlock,
      JdbcClient jdbc,
      StringRedisTemplate redis) {
    this.inside = lockInsideShop;
    this.annotated = annotatedShop;
    this.dlock = dlock;
    this.jdbc = jdbc;
    this.redis = redis;
  }

  @Override
  public void run(String... args) {
    slowCommit("Lock inside @Transactional, slow commit", inside);
    slowCommit("@WithLock, slow commit", annotated);
    lostLock("@WithLock, Alice stalls and loses it", annotated);
    rush("@WithLock, 40 buyers at once", annotated);
  }

  /** Alice's commit waits until Bob has read the stock, or is waiting for the lock. */
  private void slowCommit(String title, Shop shop) {
    String concert = newConcert(1);
    var aliceWrote = new CompletableFuture<Void>();
    var bobMoved = new CompletableFuture<Void>();

    Runnable stall = () -> stall(aliceWrote, bobMoved);
    var alice = start(shop, concert, new Buyer("Alice").withBeforeCommit(stall));
    CompletableFuture.anyOf(aliceWrote, alice).join();

    var bob = start(shop, concert, new Buyer("Bob").withAfterRead(() -> bobMoved.complete(null)));
    while (!bobMoved.isDone() && !bob.isDone() && !hasWaiters(concert)) {
      LockSupport.parkNanos(10_000_000);
    }
    bobMoved.complete(null);

    report(title, concert, 1, "Alice " + alice.join() + ", Bob " + bob.join());
  }

  private boolean hasWaiters(String concert) {
    return !dlock.inspect(Shop.lockKey(concert)).waiters().isEmpty();
  }

  /** Alice reads the stock, and does not go on until Bob has bought the last seat. */
  private void lostLock(String title, Shop shop) {
    String concert = newConcert(1);
    var aliceRead = new CompletableFuture<Void>();
    var bobLeft = new CompletableFuture<Void>();

    Runnable stall =
        () -> {
          stall(aliceRead, bobLeft);
          // A lease that has run out shows on her own clock. News of a deleted key must travel.
          CurrentLock.hold().onLost().toCompletableFuture().join();
        };
    var alice = start(shop, concert, new Buyer("Alice").withAfterRead(stall));
    CompletableFuture.anyOf(aliceRead, alice).join();

    // This stands for a lease that runs out during a long pause, without the wait.
    redis.delete(Shop.lockKey(concert));
    var bob = start(shop, concert, new Buyer("Bob"));
    bob.whenComplete((outcome, error) -> bobLeft.complete(null));

    report(title, concert, 1, "Alice " + alice.join() + ", Bob " + bob.join());
  }

  private void rush(String title, Shop shop) {
    String concert = newConcert(10);
    List<CompletableFuture<Outcome>> buyers =
        IntStream.range(0, 40).mapToObj(n -> start(shop, concert, new Buyer("No. " + n))).toList();
    long late = buyers.stream().filter(buyer -> buyer.join() == Outcome.SOLD_OUT).count();
    report(title, concert, 10, late + " " + Outcome.SOLD_OUT);
  }

  private static void stall(CompletableFuture<Void> reached, CompletableFuture<Void> until) {
    reached.complete(null);
    until.join();
  }

  private static CompletableFuture<Outcome> start(Shop shop, String concert, Buyer buyer) {
    return CompletableFuture.supplyAsync(
        () -> {
          try {
            return shop.buy(concert, buyer);
          } catch (LockLostException e) {
            return Outcome.LOCK_LOST;
          }
        },
        purchase -> {
          Thread thread = new Thread(purchase, buyer.name());
          // A buyer who is stalled must not keep the program alive after an error.
          thread.setDaemon(true);
          thread.start();
        });
  }

  private String newConcert(int seats) {
    String concert = UUID.randomUUID().toString();
    jdbc.sql("INSERT INTO example_stock (id, units) VALUES (?, ?)").params(concert, seats).update();
    return concert;
  }

  private void report(String title, String concert, int seats, String outcomes) {
    int sold =
        jdbc.sql("SELECT COUNT(*) FROM example_ticket WHERE concert = ?")
            .param(concert)
            .query(Integer.class)
            .single();
    System.out.println(title + ": sold " + sold + " of " + seats + " (" + outcomes + ")");
  }
}
