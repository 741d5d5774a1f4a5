package dlock.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import dlock.Campaign;
import dlock.DeadlockException;
import dlock.DeniedException;
import dlock.DlockException;
import dlock.DlockOptions;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockGraceException;
import dlock.LockLostException;
import dlock.LockRequest;
import dlock.LockStatus;
import dlock.NoModuleException;
import dlock.UnavailableException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** The program through which the scenarios drive this client. Their README has the protocol. */
public final class Driver {
  private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
  private static final Map<Class<?>, String> KINDS =
      Map.of(
          LockBusyException.class, "busy",
          LockGraceException.class, "grace",
          DeadlockException.class, "deadlock",
          LockLostException.class, "lost",
          UnavailableException.class, "unavailable",
          NoModuleException.class, "nomodule",
          DeniedException.class, "denied",
          DlockException.class, "refused",
          IllegalArgumentException.class, "invalid",
          InterruptedException.class, "cancelled");

  /** What one ID holds, and the thread that it runs on. */
  private static final class Job {
    final ExecutorService thread;
    final List<Hold> holds = new ArrayList<>();
    private Thread waiting;
    private boolean cancelled;

    Job(ExecutorService thread) {
      this.thread = thread;
    }

    synchronized void cancel() {
      cancelled = true;
      if (waiting != null) {
        waiting.interrupt();
      }
    }

    Hold cancellably(Callable<Hold> acquire) throws Exception {
      synchronized (this) {
        waiting = Thread.currentThread();
        if (cancelled) {
          waiting.interrupt();
        }
      }
      try {
        return acquire.call();
      } finally {
        synchronized (this) {
          waiting = null;
          Thread.interrupted();
        }
      }
    }
  }

  private final Library library;
  private final Map<String, Job> jobs = new HashMap<>();
  private final Map<String, Campaign> campaigns = new HashMap<>();

  private Driver(Library library) {
    this.library = library;
  }

  public static void main(String[] args) throws Exception {
    Fields settings = new Fields(args, 1);
    DlockOptions options =
        DlockOptions.defaults().otherLocksAreBusy("busy".equals(settings.text("foreign")));
    if (settings.has("timeout")) {
      options = options.timeout(settings.time("timeout"));
    }
    Driver driver =
        new Driver(
            switch (args[0]) {
              case "lettuce" -> new LettuceLibrary(settings, options);
              case "jedis" -> new JedisLibrary(settings, options);
              default -> throw new IllegalArgumentException("no variant " + args[0]);
            });
    OUT.println("ready");
    new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(driver::dispatch);
    System.exit(0);
  }

  private void dispatch(String line) {
    String[] words = line.split(" ");
    String id = words[0];
    String verb = words[1];
    Fields fields = new Fields(words, 2);
    switch (verb) {
      case "campaign" -> campaign(id, fields);
      case "resign" -> campaigns.get(id).resign();
      default -> dispatchToJob(id, verb, fields);
    }
  }

  private void campaign(String id, Fields fields) {
    String counter = fields.text("keys") + ":leaders";
    Campaign.Task task =
        hold -> {
          OUT.println(id + " leading " + hold.token() + " " + library.add(counter, 1));
          try {
            new CountDownLatch(1).await();
          } finally {
            library.add(counter, -1);
            OUT.println(id + " stopped");
          }
        };
    try {
      Campaign campaign = request(fields.list("keys"), fields).campaign(fields.text("value"), task);
      campaigns.put(id, campaign);
      var end = campaign.onEnd().thenApply(none -> "resigned").toCompletableFuture();
      end.whenComplete((text, error) -> answer(id, end::get));
    } catch (IllegalArgumentException e) {
      OUT.println(id + " error invalid " + e);
    }
  }

  private void dispatchToJob(String id, String verb, Fields fields) {
    if (List.of("acquire", "resume", "many", "count", "inspect", "leader").contains(verb)) {
      Job outer = jobs.get(fields.text("inside"));
      jobs.put(id, new Job(outer == null ? Executors.newSingleThreadExecutor() : outer.thread));
    }
    Job job = jobs.get(id);
    if (verb.equals("cancel")) {
      job.cancel();
    } else {
      job.thread.execute(() -> answer(id, () -> run(id, job, verb, fields)));
    }
  }

  private static void answer(String id, Callable<String> request) {
    try {
      OUT.println(id + " " + request.call());
    } catch (Exception e) {
      Throwable error = e instanceof ExecutionException ? e.getCause() : e;
      String kind = KINDS.getOrDefault(error.getClass(), "unexpected");
      OUT.println(id + " error " + kind + " " + error);
    }
  }

  private String run(String id, Job job, String verb, Fields fields) throws Exception {
    switch (verb) {
      case "acquire" -> {
        LockRequest request = request(fields.list("keys"), fields);
        boolean forever = fields.text("wait").equals("forever");
        Callable<Hold> acquire =
            forever ? request::acquire : () -> request.acquire(fields.time("wait"));
        return keep(id, job, job.cancellably(acquire));
      }
      case "resume" -> {
        LockRequest request = request(fields.list("keys"), fields);
        long token = Long.parseLong(fields.text("token"));
        return keep(id, job, request.resume(fields.text("owner"), token));
      }
      case "many" -> {
        for (int i = 0; i < fields.number("count"); i++) {
          keep(id, job, request(List.of(fields.text("prefix") + i), fields).acquire());
        }
        return "held";
      }
      case "release" -> {
        job.holds.forEach(Hold::close);
        return "released";
      }
      case "detach" -> {
        job.holds.forEach(Hold::detach);
        return "detached";
      }
      case "downgrade" -> {
        job.holds.get(0).downgrade();
        return "downgraded";
      }
      case "left" -> {
        var left = job.holds.get(0).timeLeft();
        return left.isZero() ? "error lost no time is left" : "left " + left.toMillis();
      }
      case "count" -> {
        count(fields);
        return "counted";
      }
      case "inspect" -> {
        return describe(library.locks().inspect(fields.text("keys")));
      }
      case "leader" -> {
        var leader = library.locks().leader(fields.text("keys"));
        return leader.map(it -> "leader " + it.token() + " " + it.value()).orElse("nobody");
      }
      default -> throw new UnsupportedOperationException(verb);
    }
  }

  private static String describe(LockStatus status) {
    StringBuilder line = new StringBuilder("status");
    for (LockStatus.Holder holder : status.holders()) {
      line.append(holder.revoked() ? " revoked," : " holder,");
      line.append(holder.token()).append(',').append(holder.label());
    }
    status.waiters().forEach(waiter -> line.append(" waiter,").append(waiter.label()));
    return line.toString();
  }

  private static String keep(String id, Job job, Hold hold) {
    job.holds.add(hold);
    hold.onLost().thenRun(() -> OUT.println(id + " lost"));
    return "held " + hold.token() + " " + hold.owner();
  }

  private LockRequest request(List<String> keys, Fields fields) {
    LockRequest request = library.locks().request(keys);
    request = fields.has("lease") ? request.lease(fields.time("lease")) : request;
    request = fields.has("minhold") ? request.minHold(fields.time("minhold")) : request;
    request = fields.has("maxhold") ? request.maxHold(fields.time("maxhold")) : request;
    request = fields.has("shared") ? request.shared() : request;
    request = fields.has("limit") ? request.limit(fields.number("limit")) : request;
    request = fields.has("label") ? request.label(fields.text("label")) : request;
    return fields.has("weight") ? request.weight(fields.number("weight")) : request;
  }

  private void count(Fields fields) throws InterruptedException, ExecutionException {
    var lock = request(fields.list("keys"), fields).asLock();
    String counter = fields.text("counter");
    Callable<Void> worker =
        () -> {
          for (int round = 0; round < fields.number("rounds"); round++) {
            lock.lock();
            try {
              String value = library.get(counter);
              library.set(counter, Long.toString(value == null ? 1 : Long.parseLong(value) + 1));
            } finally {
              lock.unlock();
            }
          }
          return null;
        };
    ExecutorService threads = Executors.newCachedThreadPool();
    List<Callable<Void>> workers = Collections.nCopies(fields.number("workers"), worker);
    for (Future<Void> done : threads.invokeAll(workers)) {
      done.get();
    }
    threads.shutdown();
  }
}
