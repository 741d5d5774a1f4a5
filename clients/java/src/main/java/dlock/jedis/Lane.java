package dlock.jedis;

import dlock.internal.Exchange;
import dlock.internal.Failure;
import dlock.internal.Scheduler;
import dlock.internal.Time;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import redis.clients.jedis.Connection;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisRedirectionException;

/**
 * The commands for one server, and the few threads that block on them. Each thread sends all that
 * are waiting as one pipeline. With a lane for each, a dead node cannot hold up the others.
 */
final class Lane {
  private static final int THREADS = 3;
  private static final int LONGEST_PIPELINE = 256;

  private final Pools pools;
  private final String node;
  private final int timeoutMillis;
  private final Executor janitor;
  private final Runnable onDisconnect;
  private final Queue<Exchange> backlog = new ArrayDeque<>();
  private final Set<Loan> loans = ConcurrentHashMap.newKeySet();
  private final Executor threads = pool(THREADS, "dlock-jedis");

  /** Whether a thread has been called for the backlog, and has not taken it yet. */
  private boolean called;

  /** Whether the idle connections are to be dropped before the next loan. */
  private volatile boolean suspect;

  private volatile long heardAt;

  Lane(Pools pools, String node, int timeoutMillis, Executor janitor, Runnable onDisconnect) {
    this.pools = pools;
    this.node = node;
    this.timeoutMillis = timeoutMillis;
    this.janitor = janitor;
    this.onDisconnect = onDisconnect;
  }

  /** Makes a pool that needs no shutdown, since its threads end when they are idle. */
  static Executor pool(int size, String name) {
    ThreadPoolExecutor pool =
        new ThreadPoolExecutor(
            size, size, 2, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), Scheduler.daemons(name));
    pool.allowCoreThreadTimeOut(true);
    return pool;
  }

  void send(Exchange exchange) {
    synchronized (this) {
      // Withdrawn commands would pile up while every thread is stuck.
      while (!backlog.isEmpty() && backlog.peek().isClaimed()) {
        backlog.remove();
      }
      backlog.add(exchange);
      if (called) {
        return;
      }
      called = true;
    }
    threads.execute(this::sendBacklog);
  }

  private synchronized List<Exchange> take() {
    List<Exchange> batch = new ArrayList<>();
    while (!backlog.isEmpty() && batch.size() < LONGEST_PIPELINE) {
      Exchange exchange = backlog.remove();
      if (!exchange.isClaimed()) {
        batch.add(exchange);
      }
    }
    called = !backlog.isEmpty();
    if (called) {
      threads.execute(this::sendBacklog);
    }
    return batch;
  }

  private void sendBacklog() {
    List<Exchange> batch = take();
    if (batch.isEmpty()) {
      return;
    }
    if (suspect) {
      suspect = false;
      dropIdle();
    }
    Loan loan;
    try {
      loan = new Loan(pools.borrow(batch.get(0).command().key()));
    } catch (RuntimeException e) {
      Failure failure = pools.failure(e, false);
      batch.forEach(exchange -> exchange.withdraw(failure));
      quietly(pools::suspectFailover);
      return;
    }
    batch.removeIf(exchange -> !exchange.claim(this));
    List<Object> replies = new ArrayList<>(batch.size());
    RuntimeException broken = null;
    boolean replace = true;
    loans.add(loan);
    try (loan) {
      pipeline(loan, batch, replies);
      replace = loan.connection.isBroken();
    } catch (RuntimeException e) {
      broken = e;
    } finally {
      loans.remove(loan);
    }
    if (replace) {
      dropIdle();
    }
    deliverAll(batch, replies, broken);
    if (replace) {
      quietly(pools::suspectFailover);
    }
  }

  private void pipeline(Loan loan, List<Exchange> batch, List<Object> replies) {
    Connection connection = loan.connection;
    int usersTimeout = connection.getSoTimeout();
    try {
      connection.setSoTimeout(timeoutMillis);
      loan.write(() -> batch.forEach(exchange -> Pools.write(connection, exchange.command())));
      while (replies.size() < batch.size()) {
        replies.add(read(connection));
        heardAt = Time.now();
      }
      connection.setSoTimeout(usersTimeout);
      if (replies.stream().anyMatch(Lane::isReadOnly)) {
        connection.setBroken();
      }
    } catch (RuntimeException e) {
      // Replies may be left on it, which the user's next command would read.
      connection.setBroken();
      throw e;
    }
  }

  private static Object read(Connection connection) {
    try {
      return connection.getOne();
    } catch (JedisDataException e) {
      return e;
    }
  }

  private static boolean isReadOnly(Object reply) {
    return reply instanceof JedisDataException e && e.getMessage().startsWith("READONLY");
  }

  private void deliverAll(List<Exchange> batch, List<Object> replies, RuntimeException broken) {
    List<Exchange> redirected = new ArrayList<>();
    for (int i = 0; i < batch.size(); i++) {
      Object reply = i < replies.size() ? replies.get(i) : broken;
      if (reply instanceof JedisRedirectionException && pools.isCluster()) {
        redirected.add(batch.get(i));
      } else {
        deliver(batch.get(i), reply);
      }
    }
    // These block, so they come after the replies that are here already.
    redirected.forEach(exchange -> deliver(exchange, redirect(exchange)));
  }

  private Object redirect(Exchange exchange) {
    try {
      return pools.redirect(exchange.command());
    } catch (RuntimeException e) {
      return e;
    }
  }

  private void deliver(Exchange exchange, Object reply) {
    if (reply instanceof RuntimeException e) {
      exchange.fail(pools.failure(e, true));
    } else if (reply instanceof List<?> array) {
      exchange.answer(array.contains(null) ? null : Long.valueOf(0));
    } else {
      exchange.answer(reply instanceof Long number ? number : null);
    }
  }

  /** If the server has been silent since then, clears the way for a new connection. */
  void stalled(long since) {
    if (heardAt < since) {
      suspect = true;
      if (loans.size() >= THREADS) {
        janitor.execute(this::cutAll);
      }
    }
  }

  private void dropIdle() {
    quietly(() -> pools.dropIdle(node));
    onDisconnect.run();
  }

  void cutAll() {
    loans.forEach(Loan::cut);
  }

  /** For repairs whose failure the next command reports. */
  private static void quietly(Runnable repair) {
    try {
      repair.run();
    } catch (RuntimeException e) {
      // The commands have their own errors.
    }
  }
}
