package dlock.boot;

import static dlock.boot.Applications.isLocked;
import static dlock.boot.Applications.newKey;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.Dlock;
import dlock.Hold;
import dlock.LockRequest;
import dlock.Server;
import dlock.jedis.JedisLocks;
import jakarta.annotation.PostConstruct;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.locks.Lock;
import java.util.stream.Stream;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStaticMasterReplicaConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.ReflectionUtils;
import reactor.core.publisher.Mono;

/** The beans, from the start of a context to its end. */
@Timeout(120)
class StartTest {
  private static RedisConnectionFactory factory(String kind) {
    return switch (kind) {
      case "jedis" -> Applications.jedis(Server.PORT);
      case "lettuce" -> new LettuceConnectionFactory(Server.HOST, Server.PORT);
      default ->
          new LettuceConnectionFactory(
              new RedisStaticMasterReplicaConfiguration(Server.HOST, Server.PORT));
    };
  }

  private static void assertStartFails(String words, Executable start) {
    StringBuilder messages = new StringBuilder();
    for (Throwable e = assertThrows(RuntimeException.class, start); e != null; e = e.getCause()) {
      messages.append(e.getMessage()).append('\n');
    }
    assertTrue(messages.toString().contains(words), messages::toString);
  }

  /** Boot 3 and Boot 4 have different types for it. */
  private static String health(ApplicationContext context) {
    Object indicator = context.getBean("dlockHealthIndicator");
    var method = ReflectionUtils.findMethod(indicator.getClass().getInterfaces()[0], "health");
    return ReflectionUtils.invokeMethod(method, indicator).toString();
  }

  @ParameterizedTest
  @ValueSource(strings = {"jedis", "lettuce", "static replicas"})
  void locksOutliveAStopAndAJobCanReleaseDuringTheClose(String kind) throws Exception {
    String key = newKey();
    var context = Applications.start(factory(kind), Map.of("dlock.shutdown-wait", "1m"));
    LockRequest request = context.getBean(Dlock.class).request(key, newKey());
    Hold first = request.acquireAsync(Server.LONG).get();
    CompletableFuture<Hold> second = request.acquireAsync(Server.LONG);
    Server.awaitWaiters(key, 1);

    context.stop();
    context.start();
    first.close();
    Hold job = second.get();
    assertTrue(health(context).startsWith("UP"));

    Thread closer = new Thread(context::close);
    closer.start();
    Server.await(
        "the wait for the job",
        () ->
            Stream.of(closer.getStackTrace())
                .anyMatch(frame -> frame.getClassName().equals(DlockConnection.class.getName())));
    job.renew(Server.LONG);
    job.close();
    closer.join();
    assertFalse(isLocked(key));
    assertThrows(IllegalStateException.class, request::tryAcquire);
  }

  @Test
  void aHoldThatStaysOpenDelaysTheCloseOnlyForAWhileAndIsNotReleased() {
    Hold hold;
    try (var context = Applications.start(factory("jedis"), Map.of("dlock.shutdown-wait", "50"))) {
      hold = context.getBean(Dlock.class).request(newKey()).tryAcquire().orElseThrow();
    }
    assertEquals(Duration.ZERO, hold.timeLeft());
    assertTrue(isLocked(hold.keys().get(0)));
  }

  @Test
  void shedLockAndSpringIntegrationGetTheirBeans() {
    String name = newKey();
    var properties = Map.of("dlock.registry-key", "orders", "dlock.shedlock-prefix", "jobs:");
    try (var context = Applications.start(factory("jedis"), properties)) {
      Lock lock = context.getBean(LockRegistry.class).obtain(name);
      lock.lock();
      var job = new LockConfiguration(Instant.now(), name, Server.LONG, Duration.ZERO);
      SimpleLock run = context.getBean(LockProvider.class).lock(job).orElseThrow();
      assertTrue(isLocked("orders:" + name) && isLocked("jobs:" + name));
      run.unlock();
      lock.unlock();
    }
  }

  static class OwnBeans {
    static final LockProvider PROVIDER = job -> Optional.empty();

    @Bean
    Dlock own() {
      return JedisLocks.create(Server.pooledJedis());
    }

    @Bean
    LockProvider provider() {
      return PROVIDER;
    }
  }

  @Test
  void anUnknownFactoryIsRefusedUnlessTheApplicationHasItsOwnDlock() {
    var unknown =
        (RedisConnectionFactory)
            Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {RedisConnectionFactory.class},
                (proxy, method, arguments) -> method.invoke(this, arguments));
    assertStartFails("Define a Dlock bean", () -> Applications.start(unknown, Map.of()));
    try (var context = Applications.start(unknown, Map.of(), OwnBeans.class)) {
      assertSame(context.getBean("own"), context.getBean(Dlock.class));
      assertSame(OwnBeans.PROVIDER, context.getBean(LockProvider.class));
    }
  }

  @Test
  void aMissingModuleStopsTheStartAndAServerThatIsAwayDoesNot(@TempDir Path dir)
      throws IOException, InterruptedException {
    int port;
    try (var silent = new ServerSocket(0, 0, InetAddress.getByName(Server.HOST))) {
      port = silent.getLocalPort();
      var hasty = Map.of("dlock.timeout", "50ms");
      try (var context = Applications.start(Applications.jedis(port), hasty)) {
        assertTrue(health(context).startsWith("DOWN"));
      }
    }
    String program = System.getenv().getOrDefault("REDIS_SERVER", "redis-server");
    Process plain =
        new ProcessBuilder(program, "--bind", Server.HOST, "--port", "" + port, "--save", "")
            .directory(dir.toFile())
            .redirectOutput(ProcessBuilder.Redirect.DISCARD)
            .start();
    try {
      assertStartFails("loadmodule", () -> Applications.start(Applications.jedis(port), Map.of()));
      var unchecked = Map.of("dlock.check-at-start", "false");
      try (var context = Applications.start(Applications.jedis(port), unchecked)) {
        assertTrue(health(context).matches("DOWN.*DLOCK module.*"));
      }
    } finally {
      plain.destroyForcibly().waitFor();
    }
  }

  static class Private {
    @WithLock("'k'")
    private void run() {}
  }

  static class Final {
    @WithLock("'k'")
    public final void run() {}
  }

  static class Static {
    @WithLock("'k'")
    public static void run() {}
  }

  static class Initializer {
    @WithLock("'k'")
    @PostConstruct
    public void run() {}
  }

  static class Misspelt {
    @WithLock("'k' + #idd")
    public void run(int id) {}
  }

  static class BadTime {
    @WithLock(value = "'k'", lease = "soon")
    public void run() {}
  }

  static class Returns<T> {
    @WithLock("'k'")
    public T run() {
      return null;
    }
  }

  static class PlainFuture extends Returns<Future<String>> {}

  static class LazyStream extends Returns<Stream<String>> {}

  static class Function extends Returns<Callable<String>> {}

  static class Wrapped extends Returns<List<Mono<String>>> {}

  @Test
  void aMethodThatCannotBeLockedStopsTheStart() {
    Map.of(
            Private.class, "cannot intercept",
            Final.class, "cannot intercept",
            Static.class, "cannot intercept",
            Initializer.class, "cannot intercept",
            Misspelt.class, "#idd is no parameter",
            BadTime.class, "'soon' is not a valid duration",
            PlainFuture.class, "Future could go on",
            LazyStream.class, "Stream could go on",
            Function.class, "Callable could go on",
            Wrapped.class, "Mono could go on")
        .forEach((bean, words) -> assertStartFails(words, () -> Applications.start(bean)));
  }
}
