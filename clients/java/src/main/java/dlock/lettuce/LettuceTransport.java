package dlock.lettuce;

import dlock.internal.Exchange;
import dlock.internal.Failure;
import dlock.internal.Scheduler;
import dlock.internal.Time;
import dlock.internal.Transport;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Sends every command on one connection. A broken one is replaced here and not by Lettuce, whose
 * pauses grow to 30 s, and which would replay commands that their callers have given up.
 */
final class LettuceTransport implements Transport {
  /** Time for the waiters to take their places over, before the old connection ends them. */
  private static final long HANDOVER = 3 * Time.SECOND;

  private static final long AFTER_FAILURE = 50 * Time.MILLI;

  private record Link(StatefulConnection<String, String> connection, Map<String, Long> heardAt) {}

  private final Deployment deployment;
  private final Scheduler scheduler;
  private final Runnable onDisconnect;
  private final Connector<StatefulConnection<String, String>> connector;
  private final Connector<StatefulRedisPubSubConnection<String, String>> pubSubConnector;

  private final Queue<Exchange> backlog = new ArrayDeque<>();
  private final List<Link> retired = new ArrayList<>();
  private volatile Link current;
  private boolean connecting;
  private long connectAt;
  private volatile boolean closed;

  LettuceTransport(Deployment deployment, Scheduler scheduler, Runnable onDisconnect) {
    this.deployment = deployment;
    this.scheduler = scheduler;
    this.onDisconnect = onDisconnect;
    this.connector = new Connector<>(deployment::connect, scheduler);
    this.pubSubConnector = new Connector<>(deployment::connectPubSub, scheduler);
  }

  @Override
  public void send(Exchange exchange) {
    Link link = current;
    if (link == null) {
      link = linkOrEnqueue(exchange);
    }
    if (link != null) {
      write(link, exchange);
    }
  }

  private synchronized Link linkOrEnqueue(Exchange exchange) {
    if (current != null || closed) {
      return current;
    }
    if (!connecting) {
      connecting = true;
      scheduler.after(
          connectAt - Time.now(), () -> connector.open().whenComplete(this::onConnected));
    }
    // A silent node can hold up a cluster's new connection, and the old one still serves the rest.
    if (isCluster() && !retired.isEmpty()) {
      return retired.get(retired.size() - 1);
    }
    while (!backlog.isEmpty() && backlog.peek().isClaimed()) {
      backlog.remove();
    }
    backlog.add(exchange);
    return null;
  }

  private boolean isCluster() {
    return deployment instanceof Deployment.Cluster;
  }

  private void onConnected(StatefulConnection<String, String> connection, Throwable error) {
    Link link = error == null ? new Link(connection, new ConcurrentHashMap<>()) : null;
    List<Exchange> waiting;
    List<Link> replaced;
    synchronized (this) {
      connecting = false;
      connectAt = Time.now() + AFTER_FAILURE;
      current = link;
      waiting = List.copyOf(backlog);
      backlog.clear();
      replaced = List.copyOf(retired);
    }
    if (link == null) {
      Failure failure = deployment.failure(error, false);
      waiting.forEach(exchange -> exchange.withdraw(failure));
    } else if (closed) {
      discard(link);
    } else {
      Connector.onDisconnect(connection, () -> onBroken(link));
      waiting.forEach(exchange -> write(link, exchange));
      scheduler.after(HANDOVER, () -> replaced.forEach(this::discard));
      if (isCluster() && !replaced.isEmpty()) {
        // The waiters have gone on using the old connection.
        onDisconnect.run();
      }
    }
  }

  private void write(Link link, Exchange exchange) {
    if (!exchange.claim(link)) {
      return;
    }
    AsyncCommand<String, String, Long> command = LettuceCommands.of(exchange.command());
    command.whenComplete((value, error) -> onReply(link, exchange, value, error));
    try {
      link.connection.dispatch(command);
    } catch (RuntimeException e) {
      command.completeExceptionally(e);
    }
  }

  private void onReply(Link link, Exchange exchange, Long value, Throwable error) {
    if (error == null) {
      link.heardAt.put(node(link, exchange), Time.now());
      exchange.answer(value);
      return;
    }
    Failure failure = deployment.failure(error, true);
    if (failure.is("READONLY")) {
      retire(link);
    }
    if (failure.isTransient()) {
      deployment.suspectFailover();
    }
    exchange.fail(failure);
  }

  @Override
  public boolean stalled(Exchange exchange) {
    if (!(exchange.connection() instanceof Link link)) {
      return false;
    }
    // A server that answers earlier commands is only behind, and a resend would add to that.
    if (link.heardAt.getOrDefault(node(link, exchange), 0L) < exchange.sentAt()) {
      deployment.suspectFailover();
      retire(link);
    }
    return link != current;
  }

  private String node(Link link, Exchange exchange) {
    return deployment.node(link.connection, exchange.command().key());
  }

  private void onBroken(Link link) {
    retire(link);
    // In a cluster, the sockets to the other nodes still hold places, until the handover.
    if (!isCluster()) {
      // It is not closed from within its own handlers.
      scheduler.after(0, () -> discard(link));
    }
  }

  /** Takes a connection out of use, but leaves it open for its replies and its places. */
  private void retire(Link link) {
    synchronized (this) {
      if (current != link) {
        return;
      }
      current = null;
      retired.add(link);
    }
    onDisconnect.run();
  }

  private void discard(Link link) {
    synchronized (this) {
      retired.remove(link);
    }
    Connector.close(link.connection);
  }

  @Override
  public Runnable subscribe(String channel, Subscriber subscriber) {
    var opened = pubSubConnector.open();
    opened
        .thenCompose(connection -> listen(connection, channel, subscriber))
        .whenComplete(
            (none, error) -> {
              if (error == null) {
                subscriber.onSubscribed();
              } else {
                subscriber.onEnded(deployment.failure(error, false));
              }
            });
    return () -> {
      opened.cancel(false);
      opened.thenAccept(Connector::close);
    };
  }

  private CompletableFuture<Void> listen(
      StatefulRedisPubSubConnection<String, String> connection,
      String channel,
      Subscriber subscriber) {
    connection.addListener(
        new RedisPubSubAdapter<>() {
          @Override
          public void message(String from, String message) {
            subscriber.onMessage(message);
          }
        });
    Connector.onDisconnect(
        connection, () -> scheduler.after(0, () -> subscriber.onEnded(Failure.disconnected())));
    return connection.async().subscribe(channel).toCompletableFuture();
  }

  @Override
  public void close() {
    List<Link> links;
    synchronized (this) {
      closed = true;
      links = new ArrayList<>(retired);
      if (current != null) {
        links.add(current);
      }
      current = null;
    }
    links.forEach(this::discard);
  }
}
