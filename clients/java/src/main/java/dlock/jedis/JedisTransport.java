package dlock.jedis;

import dlock.internal.Exchange;
import dlock.internal.Failure;
import dlock.internal.Transport;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import redis.clients.jedis.JedisPubSub;

/** Keeps Jedis's blocking calls on threads of its own, so that no caller waits on a socket. */
final class JedisTransport implements Transport {
  private final Pools pools;
  private final int timeoutMillis;
  private final Runnable onDisconnect;
  private final Map<String, Lane> lanes = new ConcurrentHashMap<>();

  /** One thread, so that subscriptions never take more than one connection. */
  private final Executor listener = Lane.pool(1, "dlock-jedis-messages");

  /** Closes sockets, which can block with TLS. */
  private final Executor janitor = Lane.pool(1, "dlock-jedis-close");

  JedisTransport(Pools pools, Duration timeout, Runnable onDisconnect) {
    this.pools = pools;
    this.timeoutMillis = (int) Math.min(timeout.toMillis(), Integer.MAX_VALUE);
    this.onDisconnect = onDisconnect;
  }

  @Override
  public void send(Exchange exchange) {
    lane(exchange).send(exchange);
  }

  @Override
  public boolean stalled(Exchange exchange) {
    if (exchange.connection() instanceof Lane written) {
      written.stalled(exchange.sentAt());
      return true;
    }
    lane(exchange).stalled(exchange.sentAt());
    return false;
  }

  private Lane lane(Exchange exchange) {
    return lanes.computeIfAbsent(
        pools.node(exchange.command().key()),
        node -> new Lane(pools, node, timeoutMillis, janitor, onDisconnect));
  }

  @Override
  public Runnable subscribe(String channel, Subscriber subscriber) {
    Subscription subscription = new Subscription(subscriber);
    listener.execute(() -> subscription.listen(channel));
    return subscription::close;
  }

  @Override
  public void close() {
    janitor.execute(() -> lanes.values().forEach(Lane::cutAll));
  }

  private final class Subscription extends JedisPubSub {
    private final Subscriber subscriber;
    private volatile Loan loan;
    private volatile boolean closed;

    Subscription(Subscriber subscriber) {
      this.subscriber = subscriber;
    }

    void listen(String channel) {
      if (closed) {
        return;
      }
      Failure failure = Failure.disconnected();
      try (Loan borrowed = new Loan(pools.borrowAny())) {
        loan = borrowed;
        try {
          if (!closed) {
            proceed(borrowed.connection, channel);
          }
        } finally {
          // It may still be subscribed, which is no state for the user's next command.
          borrowed.connection.setBroken();
        }
      } catch (RuntimeException e) {
        failure = pools.failure(e, false);
      }
      subscriber.onEnded(failure);
    }

    @Override
    public void onSubscribe(String channel, int count) {
      if (closed) {
        // Jedis opens a socket again that was cut just before it was used.
        loan.cut();
      } else {
        subscriber.onSubscribed();
      }
    }

    @Override
    public void onMessage(String channel, String message) {
      subscriber.onMessage(message);
    }

    void close() {
      closed = true;
      Loan borrowed = loan;
      if (borrowed != null) {
        janitor.execute(borrowed::cut);
      }
    }
  }
}
