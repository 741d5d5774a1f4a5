package dlock.boot;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The claims of the calls that a thread is in, and those that its transactions keep. */
final class ThreadClaims {
  /** Unlike a synchronization, it also hears of the transactions that begin under a lock. */
  static final TransactionExecutionListener COMMIT_GUARD =
      new TransactionExecutionListener() {
        @Override
        public void beforeCommit(TransactionExecution transaction) {
          current().forEach(Claim::checkHeld);
        }

        @Override
        public void afterCommit(TransactionExecution transaction, Throwable failure) {
          if (failure == null && !transaction.isReadOnly()) {
            current().forEach(Claim::noteCommit);
          }
        }
      };

  /** JTA may end a transaction on another thread. An empty list keeps no class loader alive. */
  private static final ThreadLocal<List<Claim>> CLAIMS =
      ThreadLocal.withInitial(CopyOnWriteArrayList::new);

  private ThreadClaims() {}

  static List<Claim> current() {
    return CLAIMS.get();
  }

  static Object proceedUnder(Claim claim, MethodInvocation invocation) throws Throwable {
    claim.checkHeld();
    current().add(claim);
    try {
      return CurrentLock.proceedWith(claim.hold(), invocation);
    } finally {
      current().remove(claim);
    }
  }

  static boolean isInTransaction() {
    return TransactionSynchronizationManager.isActualTransactionActive()
        && TransactionSynchronizationManager.isSynchronizationActive();
  }

  /** Keeps the claim until the thread's transaction ends, if there is one. */
  static void keepForTransaction(Claim claim) {
    if (!isInTransaction() || !claim.hasOwnHold()) {
      return;
    }
    List<Claim> claims = current();
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void beforeCommit(boolean readOnly) {
            claim.checkHeld();
          }

          @Override
          public void afterCompletion(int status) {
            claims.remove(claim);
            claim.releaseQuietly();
          }
        });
    claim.retain();
    claims.add(claim);
  }
}
