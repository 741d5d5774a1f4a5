package dlock.internal;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * Sends requests in a session, polls each server that owes an outcome, and hands the outcomes out.
 * Its monitor guards every session and ticket. Nothing is sent or completed while it is held.
 */
final class Sessions {
  private static final long LONGEST_POLL = 2 * Time.SECOND;

  /** Spares a short hold its poll. */
  private static final long POLL_DELAY = 100 * Time.MILLI;

  /** A library may resend in silence. A reply that took this long may be that of a resend. */
  private static final long SLOW = 500 * Time.MILLI;

  /** A request that has succeeded. Whoever gets one must listen to its ticket, or cancel it. */
  record Promise(long value, long millis, long until, Ticket ticket) {}

  /** One server's session, for as long as that server remembers it. */
  private static final class Session {
    final long id;
    final Set<Ticket> tickets = new LinkedHashSet<>();
    volatile long cursor;

    /** The key of the latest poll, or null before the first. */
    String route;

    Session(long id) {
      this.id = id;
      this.cursor = id;
    }
  }

  /** A request that waits for its outcome. If that is a hold, it then waits for news of it. */
  final class Ticket extends CompletableFuture<Promise> {
    final long number;
    private final String key;
    private final long leastLeft;
    private final long sentAt = Time.now();
    private final CompletableFuture<Failure> news = new CompletableFuture<>();
    private volatile Session session;
    volatile boolean wasSlow;

    private Ticket(long number, String key, long leastLeft) {
      this.number = number;
      this.key = key;
      this.leastLeft = leastLeft;
    }

    long sessionId() {
      return session == null ? 0 : session.id;
    }

    void onNews(Consumer<Failure> listener) {
      news.thenAccept(listener);
    }

    /** Forgets the request, even if it has its outcome. Nothing is sent or completed. */
    @Override
    public boolean cancel(boolean ignored) {
      synchronized (Sessions.this) {
        tickets.remove(number);
        return session != null && session.tickets.remove(this);
      }
    }

    private void hear(List<?> outcome) {
      String status = Text.of(outcome.get(1));
      if (!status.equals("OK")) {
        fail(Failure.reply(status));
        return;
      }
      long left = (Long) outcome.get(4);
      long millis = (Long) outcome.get(3) + left;
      long until = Time.validUntil(sentAt, millis);
      if (left > 0 && until - Time.now() >= leastLeft) {
        complete(new Promise((Long) outcome.get(2), millis, until, this));
      } else {
        failIfUnanswered(Failure.temporary("too little of the lease was left when the reply came"));
      }
    }

    private void fail(Failure failure) {
      if (!failIfUnanswered(failure)) {
        news.complete(failure);
      }
    }

    private boolean failIfUnanswered(Failure failure) {
      boolean hasFailed = completeExceptionally(failure);
      if (hasFailed) {
        cancel(false);
      }
      return hasFailed;
    }
  }

  private final Engine engine;
  private final String name = UUID.randomUUID().toString();
  private final Map<Long, Session> sessions = new HashMap<>();
  private final Map<Long, Ticket> tickets = new HashMap<>();
  private long lastNumber;

  Sessions(Engine engine) {
    this.engine = engine;
  }

  /**
   * Sends a request once.
   *
   * @param limit how long to wait for its reply, which may be that it is pending
   * @param leastLeft the time that a promise must still have, to be of any use
   */
  Ticket ask(Command command, long limit, long leastLeft) {
    Ticket ticket;
    synchronized (this) {
      ticket = new Ticket(++lastNumber, command.key(), leastLeft);
      tickets.put(ticket.number, ticket);
    }
    engine
        .send(command.inSession(name, ticket.number), limit)
        .thenAccept(reply -> onReply(ticket, (List<?>) reply))
        .exceptionally(
            error -> {
              ticket.failIfUnanswered(Failure.of(error));
              return null;
            });
    return ticket;
  }

  private void onReply(Ticket ticket, List<?> reply) {
    ticket.wasSlow = Time.now() - ticket.sentAt > SLOW;
    Session session = join(ticket, (Long) reply.get(0));
    if (!Text.of(reply.get(1)).equals("PENDING")) {
      ticket.hear(reply);
    } else if (session != null) {
      startPolling(session);
    }
  }

  /** Returns null if the ticket has been forgotten, or has a session already. */
  private synchronized Session join(Ticket ticket, long id) {
    if (ticket.session != null || !tickets.containsKey(ticket.number)) {
      return null;
    }
    ticket.session = sessions.computeIfAbsent(id, this::open);
    ticket.session.tickets.add(ticket);
    return ticket.session;
  }

  private Session open(long id) {
    Session session = new Session(id);
    engine.threads.after(POLL_DELAY, () -> startPolling(session));
    return session;
  }

  private void startPolling(Session session) {
    synchronized (this) {
      if (session.route != null || !findRoute(session)) {
        return;
      }
    }
    poll(session);
  }

  /** Picks a key that takes a poll to the session's server. If there is none, the session ends. */
  private synchronized boolean findRoute(Session session) {
    if (session.tickets.isEmpty()) {
      sessions.remove(session.id, session);
      return false;
    }
    session.route = session.tickets.iterator().next().key;
    return true;
  }

  private void pollIfNeeded(Session session) {
    if (findRoute(session)) {
      poll(session);
    }
  }

  private void poll(Session session) {
    long block = Math.min(LONGEST_POLL, engine.transport.longestBlock());
    engine
        .limited(() -> engine.transport.poll(pollOf(session, block)), block + LONGEST_POLL)
        .thenAccept(reply -> deliver(session, (List<?>) reply))
        .whenComplete(
            (none, error) -> {
              if (error == null) {
                pollIfNeeded(session);
              } else {
                onPollFailure(session, Failure.of(error));
              }
            });
  }

  private Command pollOf(Session session, long block) {
    long millis = Time.ceilMillis(block);
    return Command.poll(session.route, name, session.cursor, millis).near(session.id);
  }

  private void deliver(Session session, List<?> reply) {
    session.cursor = (Long) reply.get(0);
    for (Object item : (List<?>) reply.get(1)) {
      List<?> outcome = (List<?>) item;
      Ticket ticket;
      synchronized (this) {
        ticket = tickets.get((Long) outcome.get(0));
      }
      if (ticket != null) {
        // An outcome can overtake the reply that names its session.
        join(ticket, session.id);
        ticket.hear(outcome);
      }
    }
  }

  private void onPollFailure(Session session, Failure failure) {
    if (failure.isTemporary() && !failure.is("NOSESSION")) {
      engine.threads.after(Call.LONGEST_PAUSE, () -> pollIfNeeded(session));
      return;
    }
    List<Ticket> orphans;
    synchronized (this) {
      sessions.remove(session.id, session);
      orphans = List.copyOf(session.tickets);
    }
    orphans.forEach(ticket -> ticket.fail(failure.secondHand()));
  }

  /** Returns commands that make each blocked poll reply, and so give back its connection. */
  synchronized List<Command> wakeUpCalls() {
    return sessions.values().stream()
        .filter(session -> session.route != null)
        .map(session -> pollOf(session, 0))
        .toList();
  }
}
