package dlock.boot;

import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.reactivestreams.Publisher;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.transaction.NoTransactionException;
import org.springframework.transaction.reactive.TransactionSynchronization;
import org.springframework.transaction.reactive.TransactionSynchronizationManager;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** Takes the lock for each subscription, and only then calls the method. */
final class ReactiveLocking {
  private ReactiveLocking() {}

  /** The value comes only after the release, because a subscriber may cancel once it has it. */
  static Object mono(MethodInvocation invocation, Function<List<Claim>, Claim> newClaim) {
    return locked(invocation, newClaim).singleOrEmpty();
  }

  static Object flux(MethodInvocation invocation, Function<List<Claim>, Claim> newClaim) {
    return locked(invocation, newClaim);
  }

  private static Flux<Object> locked(
      MethodInvocation invocation, Function<List<Claim>, Claim> newClaim) {
    return Flux.deferContextual(
        context -> {
          if (ThreadClaims.isInTransaction() || !ThreadClaims.current().isEmpty()) {
            // The subscriber is blocking code, whose locks and transaction belong to this thread.
            Claim claim = LockInterceptor.enter(newClaim);
            return using(claim, () -> work(invocation, claim, context));
          }
          return transaction()
              .flatMapMany(transaction -> locked(invocation, newClaim, context, transaction));
        });
  }

  private static Flux<Object> locked(
      MethodInvocation invocation,
      Function<List<Claim>, Claim> newClaim,
      ContextView context,
      Optional<TransactionSynchronizationManager> transaction) {
    Stream<Claim> kept =
        transaction.stream()
            .flatMap(open -> open.getSynchronizations().stream())
            .filter(Kept.class::isInstance)
            .map(synchronization -> ((Kept) synchronization).claim);
    Claim claim = newClaim.apply(Stream.concat(enclosing(context), kept).toList());
    return using(
        claim,
        () ->
            Mono.fromFuture(claim.acquireAsync(), true)
                .doOnSuccess(none -> transaction.ifPresent(open -> keep(claim, open)))
                .thenMany(Flux.defer(() -> work(invocation, claim, context))));
  }

  private static Mono<Optional<TransactionSynchronizationManager>> transaction() {
    return TransactionSynchronizationManager.forCurrentTransaction()
        .filter(open -> open.isActualTransactionActive() && open.isSynchronizationActive())
        .onErrorComplete(NoTransactionException.class)
        .singleOptional();
  }

  private static void keep(Claim claim, TransactionSynchronizationManager transaction) {
    if (claim.hasOwnHold() && claim.retain()) {
      try {
        transaction.registerSynchronization(new Kept(claim));
      } catch (IllegalStateException hasEnded) {
        claim.releaseAsync(true);
        throw hasEnded;
      }
    }
  }

  private static Stream<Claim> enclosing(ContextView context) {
    return context.<List<Claim>>getOrDefault(Claim.class, List.of()).stream();
  }

  /** A loss cancels the work, which rolls back a transaction that it has begun. */
  private static Flux<Object> work(MethodInvocation invocation, Claim claim, ContextView context) {
    try {
      MethodInvocation call = ((ProxyMethodInvocation) invocation).invocableClone();
      Publisher<?> work = (Publisher<?>) ThreadClaims.proceedUnder(claim, call);
      List<Claim> claims = Stream.concat(enclosing(context), Stream.of(claim)).toList();
      return Flux.<Object>from(work)
          .contextWrite(inner -> inner.put(Claim.class, claims))
          .takeUntilOther(Mono.fromFuture(claim.onLost(), true))
          .concatWith(Mono.fromRunnable(claim::checkHeld));
    } catch (Throwable e) {
      return Flux.error(e);
    }
  }

  private static Flux<Object> using(Claim claim, Supplier<Flux<Object>> work) {
    return Flux.usingWhen(Mono.just(claim), held -> work.get(), ReactiveLocking::release);
  }

  private static Mono<Void> release(Claim claim) {
    return Mono.fromFuture(() -> claim.releaseAsync(true), true);
  }

  /** Keeps a claim until somebody else's transaction ends. */
  private record Kept(Claim claim) implements TransactionSynchronization {
    @Override
    public Mono<Void> beforeCommit(boolean readOnly) {
      return Mono.fromRunnable(claim::checkHeld);
    }

    @Override
    public Mono<Void> afterCompletion(int status) {
      return release(claim);
    }
  }
}
