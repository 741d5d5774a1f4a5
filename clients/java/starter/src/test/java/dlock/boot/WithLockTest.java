package dlock.boot;

import static dlock.boot.Applications.isLocked;
import static dlock.boot.Applications.newKey;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dlock.DeadlockException;
import dlock.Dlock;
import dlock.Hold;
import dlock.LockBusyException;
import dlock.LockLostException;
import dlock.LockStatus;
import dlock.Server;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.Timeout;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.Ordered;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.ReactiveTransactionManager;
import org.springframework.transaction.annotation.EnableTransactionManagement;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.reactive.TransactionalOperator;
import org.springframework.transaction.support.TransactionTemplate;
import reactor.core.Disposable;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.publisher.Sinks;

@Timeout(120)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class WithLockTest {
  /** Both kinds of advice ask to be the outermost. */
  @EnableTransactionManagement(order = Ordered.HIGHEST_PRECEDENCE)
  @EnableAsync(order = Ordered.HIGHEST_PRECEDENCE + 1)
  static class Beans {
    @Bean
    Journal journal() {
      return new Journal();
    }

    @Bean
    PlatformTransactionManager blocking(Journal journal) {
      return journal.new Blocking();
    }

    @Bean
    ReactiveTransactionManager reactive(Journal journal) {
      return journal.new Reactive();
    }
  }

  static class Service {
    @WithLock(value = "#key", waitFor = "0")
    <T> T plain(Object key, Supplier<T> work) {
      return work.get();
    }

    @WithLock("'order:' + #id")
    List<String> order(Object id) {
      return CurrentLock.hold().keys();
    }

    @WithLock("#key")
    <T> T patient(String key, Supplier<T> work) {
      return work.get();
    }

    @WithLock(
        value = "#p0",
        label = "'job ' + #job",
        limit = 3,
        weight = 2,
        waitFor = "0",
        lease = "${no.such.property:1h}")
    <T> T permits(String key, int job, Supplier<T> work) {
      return work.get();
    }

    @WithLock(value = "#key", maxHold = "20s", minHold = "20s")
    Duration capped(String key) {
      return CurrentLock.hold().timeLeft();
    }

    @WithLock("#key")
    @Transactional("blocking")
    public void transactional(String key, Runnable work) {
      work.run();
    }

    @Transactional(transactionManager = "blocking", propagation = Propagation.REQUIRES_NEW)
    public void inNewTransaction(Runnable work) {
      work.run();
    }

    @Async
    @WithLock("#key")
    public void later(String key, Runnable work) {
      work.run();
    }

    @WithLock(value = "#key", waitFor = "0")
    <T> CompletableFuture<T> future(String key, CompletableFuture<T> work) {
      return work;
    }

    @WithLock("#key")
    <T> Mono<T> mono(String key, Supplier<Mono<T>> work) {
      return work.get();
    }

    @WithLock("#key")
    @Transactional("reactive")
    public <T> Flux<T> flux(String key, Flux<T> work) {
      return work;
    }
  }

  interface Report {
    @WithLock("#key")
    boolean write(String key);
  }

  /** Its transaction gives it a JDK proxy, and its lock comes from the interface. */
  static class TransactionalReport implements Report {
    @Override
    @Transactional("blocking")
    public boolean write(String key) {
      return isLocked(key);
    }
  }

  private final ConfigurableApplicationContext context =
      Applications.start(
          Beans.class, Service.class, TransactionalReport.class, SimpleMeterRegistry.class);
  private final Service service = context.getBean(Service.class);
  private final Dlock dlock = context.getBean(Dlock.class);
  private final Journal journal = context.getBean(Journal.class);
  private final TransactionTemplate transaction =
      new TransactionTemplate(context.getBean(PlatformTransactionManager.class));
  private final TransactionalOperator reactiveTransaction =
      TransactionalOperator.create(context.getBean(ReactiveTransactionManager.class));
  private String key;

  @BeforeEach
  void chooseKey() {
    key = journal.restart();
  }

  @AfterAll
  void stop() {
    context.close();
  }

  private Hold rival() {
    return dlock.request(key).acquireAsync(Duration.ZERO).join();
  }

  private long token() {
    return service.plain(key, CurrentLock::token);
  }

  private void assertEnded(String... steps) {
    assertEquals(List.of(steps), journal.steps);
    assertFalse(isLocked(key));
  }

  @Test
  void theKeysComeFromTheArguments() {
    assertEquals(List.of("order:" + key), service.order(key));
    String other = newKey();
    assertTrue(service.plain(List.of(key, other), () -> isLocked(key) && isLocked(other)));
    assertFalse(isLocked(key) || isLocked(other));
  }

  @Test
  void aKeyThatWouldExcludeNobodyIsRefused() {
    assertThrows(IllegalArgumentException.class, () -> service.order(new Object()));
    for (Object bad : new Object[] {null, new Object(), List.of()}) {
      assertThrows(IllegalArgumentException.class, () -> service.plain(bad, () -> 1));
    }
  }

  @Test
  void theOptionsAndTheTokenAreThoseOfTheHold() {
    Supplier<LockStatus.Holder> look =
        () -> {
          var second = CompletableFuture.supplyAsync(() -> service.permits(key, 8, () -> 1));
          Throwable refusal = assertThrows(CompletionException.class, second::join).getCause();
          assertInstanceOf(LockBusyException.class, refusal);
          dlock.request(key).limit(3).acquireAsync(Duration.ZERO).join().close();
          LockStatus.Holder holder = dlock.inspect(key).holders().get(0);
          assertEquals(holder.token(), CurrentLock.token());
          return holder;
        };
    LockStatus.Holder holder = service.permits(key, 7, look);
    assertEquals("job 7", holder.label());
    assertTrue(holder.timeLeft().toMinutes() > 50);
    assertThrows(IllegalStateException.class, CurrentLock::token);

    assertTrue(service.capped(key).toSeconds() < 20);
    assertThrows(LockBusyException.class, this::token);
  }

  @Test
  void aNestedCallTakesOnlyTheKeysThatItLacks() {
    String other = newKey();
    service.plain(
        key,
        () -> {
          assertEquals(CurrentLock.token(), token());
          assertTrue(service.plain(List.of(key, other), () -> isLocked(other)));
          assertTrue(isLocked(key) && !isLocked(other));
          return null;
        });
    assertEnded();
  }

  @Test
  void aPermitDoesNotPassForAnExclusiveHold() {
    assertThrows(
        DeadlockException.class,
        () -> service.permits(key, 1, () -> service.patient(key, () -> 1)));
  }

  @Test
  void theLockIsOutsideTheMethodsTransaction() {
    service.transactional(key, () -> {});
    assertThrows(ArithmeticException.class, () -> service.transactional(key, () -> fail()));
    assertEnded("begin locked", "commit locked", "begin locked", "rollback locked");
  }

  @Test
  void theAnnotationOfAnInterfaceCounts() {
    assertTrue(context.getBean(Report.class).write(key));
    assertEnded("begin locked", "commit locked");
  }

  private static void fail() {
    throw new ArithmeticException();
  }

  @Test
  void theCallersTransactionKeepsTheLockAndDoesNotWaitForItself() {
    transaction.executeWithoutResult(
        status -> {
          long first = token();
          assertEquals(first, token());
          service.inNewTransaction(() -> assertEquals(first, token()));
          assertEquals(first, service.mono(key, () -> Mono.just(CurrentLock.token())).block());
        });
    assertEnded("begin free", "begin locked", "commit locked", "commit locked");
    assertNotEquals(token(), token());
  }

  @Test
  void aLostHoldFailsEveryKindOfCommit() {
    Runnable lose = Applications::loseCurrentLock;
    Supplier<Object> loseAndReturn =
        () -> {
          lose.run();
          return null;
        };
    List<Runnable> calls =
        List.of(
            () -> service.transactional(key, lose),
            () -> service.plain(key, () -> transaction.execute(status -> loseAndReturn.get())),
            () -> transaction.execute(status -> service.plain(key, loseAndReturn)));
    for (Runnable call : calls) {
      key = journal.restart();
      assertThrows(LockLostException.class, call::run);
      assertEquals(List.of("rollback free"), journal.steps.subList(1, journal.steps.size()));
    }
    assertThrows(LockLostException.class, () -> service.plain(key, loseAndReturn));
  }

  @Test
  void aLossAfterTheCommitIsNotReportedAsAFailure() {
    Supplier<String> work =
        () -> {
          transaction.execute(status -> null);
          Applications.loseCurrentLock();
          return "sold";
        };
    assertEquals("sold", service.plain(key, work));
  }

  @Test
  void anAsyncMethodLocksOnItsOwnThread() {
    var wasLocked = new CompletableFuture<Boolean>();
    Hold rival = rival();
    service.later(key, () -> wasLocked.complete(isLocked(key)));
    Server.awaitWaiters(key, 1);
    rival.close();
    assertTrue(wasLocked.join());
  }

  @Test
  void aFutureKeepsTheLockUntilItCompletesFailsOrIsCancelled() {
    var work = new CompletableFuture<String>();
    CompletableFuture<String> result = service.future(key, work);
    Throwable refusal = service.future(key, work).handle((value, error) -> error).join();
    assertInstanceOf(LockBusyException.class, refusal);
    work.complete("done");
    assertEquals("done", result.join());
    assertEnded();

    var failed = service.future(key, CompletableFuture.failedFuture(new ArithmeticException()));
    assertInstanceOf(ArithmeticException.class, failed.handle((value, error) -> error).join());
    assertEnded();

    var endless = new CompletableFuture<String>();
    service.future(key, endless).cancel(false);
    assertTrue(endless.isCancelled());
    Server.awaitFree(key);
  }

  @Test
  void aFutureOutlastsTheCallersTransaction() {
    var work = new CompletableFuture<String>();
    CompletableFuture<String> result = transaction.execute(status -> service.future(key, work));
    assertTrue(isLocked(key));
    work.complete("done");
    result.join();
    assertFalse(isLocked(key));
  }

  @Test
  void aMonoLocksForEachSubscription() {
    Mono<Long> token = service.mono(key, () -> Mono.just(CurrentLock.token()));
    assertFalse(isLocked(key));
    assertTrue(token.block() < token.block());
    assertTrue(service.mono(key, () -> token.map(inner -> isLocked(key))).block());
    Mono<Object> failing = service.mono(key, () -> Mono.error(new ArithmeticException()));
    assertThrows(ArithmeticException.class, failing::block);
    assertEnded();
  }

  @Test
  void aCancelledMonoGivesUpItsPlaceOrItsLock() {
    Hold rival = rival();
    Disposable waiting = service.mono(key, Mono::never).subscribe();
    Server.awaitWaiters(key, 1);
    waiting.dispose();
    Server.awaitWaiters(key, 0);
    rival.close();

    Disposable working = service.mono(key, Mono::never).subscribe();
    Server.await("the lock", () -> isLocked(key));
    working.dispose();
    Server.awaitFree(key);
  }

  @Test
  void aFluxKeepsTheLockUntilItsTransactionHasEnded() {
    Sinks.Many<Integer> items = Sinks.many().replay().all();
    var result = service.flux(key, items.asFlux()).map(item -> isLocked(key)).collectList();
    var done = result.toFuture();
    items.tryEmitNext(1);
    items.tryEmitComplete();
    assertEquals(List.of(true), done.join());
    assertEnded("begin locked", "commit locked");
  }

  @Test
  void aLossEndsAFluxAndRollsItBack() {
    Flux<Object> work = Flux.never().doOnSubscribe(any -> Server.call("DEL", key));
    assertThrows(LockLostException.class, service.flux(key, work)::blockLast);
    Server.await("the rollback", () -> journal.steps.contains("rollback free"));
  }

  @Test
  void aReactiveCallersTransactionKeepsTheLock() {
    Mono<Long> token = service.mono(key, () -> Mono.just(CurrentLock.token()));
    assertEquals(1, reactiveTransaction.transactional(token.repeat(1)).distinct().count().block());
    assertEnded("begin free", "commit locked");

    key = journal.restart();
    Mono<?> lost =
        service
            .mono(key, () -> Mono.just(CurrentLock.hold()))
            .doOnNext(hold -> Server.call("DEL", key))
            .flatMap(hold -> Mono.fromCompletionStage(hold.onLost()));
    assertThrows(LockLostException.class, reactiveTransaction.transactional(lost)::block);
    assertEnded("begin free", "rollback free");
  }

  @Test
  void aLazyValueBehindAPlainTypeIsRefused() {
    for (Object lazy : List.of(Mono.empty(), Stream.empty(), (Runnable) () -> {})) {
      assertThrows(IllegalArgumentException.class, () -> service.plain(key, () -> lazy));
    }
    assertEnded();
  }

  @Test
  void theMetersNameTheMethodAndNoKey() {
    MeterRegistry meters = context.getBean(MeterRegistry.class);
    token();
    Hold rival = rival();
    assertThrows(LockBusyException.class, this::token);
    assertTrue(meters.get("dlock.holds.open").gauge().value() >= 1);
    rival.close();

    for (String meter : List.of("wait granted", "wait busy", "hold released")) {
      String[] words = meter.split(" ");
      String[] tags = {"method", "WithLockTest.Service.plain", "outcome", words[1]};
      assertTrue(meters.get("dlock." + words[0]).tags(tags).timer().count() > 0);
    }
    meters.forEachMeter(meter -> assertFalse(meter.getId().toString().contains(key)));
  }
}
