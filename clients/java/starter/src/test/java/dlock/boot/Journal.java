package dlock.boot;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.reactive.AbstractReactiveTransactionManager;
import org.springframework.transaction.reactive.GenericReactiveTransaction;
import org.springframework.transaction.reactive.TransactionSynchronizationManager;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import reactor.core.publisher.Mono;

/** Transaction managers that write down each step, and whether a key was locked at the time. */
final class Journal {
  final List<String> steps = new CopyOnWriteArrayList<>();
  volatile String key;

  String restart() {
    steps.clear();
    key = Applications.newKey();
    return key;
  }

  private void note(String step) {
    steps.add(step + (Applications.isLocked(key) ? " locked" : " free"));
  }

  @SuppressWarnings("serial")
  final class Blocking extends AbstractPlatformTransactionManager {
    private final ThreadLocal<Boolean> isOpen = ThreadLocal.withInitial(() -> false);

    @Override
    protected Object doGetTransaction() {
      return this;
    }

    @Override
    protected boolean isExistingTransaction(Object transaction) {
      return isOpen.get();
    }

    @Override
    protected void doBegin(Object transaction, TransactionDefinition definition) {
      isOpen.set(true);
      note("begin");
    }

    @Override
    protected Object doSuspend(Object transaction) {
      return this;
    }

    @Override
    protected void doResume(Object transaction, Object suspended) {
      isOpen.set(true);
    }

    @Override
    protected void doCommit(DefaultTransactionStatus status) {
      note("commit");
    }

    @Override
    protected void doRollback(DefaultTransactionStatus status) {
      note("rollback");
    }

    @Override
    protected void doCleanupAfterCompletion(Object transaction) {
      isOpen.set(false);
    }
  }

  @SuppressWarnings("serial")
  final class Reactive extends AbstractReactiveTransactionManager {
    @Override
    protected Object doGetTransaction(TransactionSynchronizationManager manager) {
      return this;
    }

    @Override
    protected Mono<Void> doBegin(
        TransactionSynchronizationManager manager, Object transaction, TransactionDefinition any) {
      return Mono.fromRunnable(() -> note("begin"));
    }

    @Override
    protected Mono<Void> doCommit(
        TransactionSynchronizationManager manager, GenericReactiveTransaction status) {
      return Mono.fromRunnable(() -> note("commit"));
    }

    @Override
    protected Mono<Void> doRollback(
        TransactionSynchronizationManager manager, GenericReactiveTransaction status) {
      return Mono.fromRunnable(() -> note("rollback"));
    }
  }
}
