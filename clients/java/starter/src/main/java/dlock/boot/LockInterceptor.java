package dlock.boot;

import dlock.Dlock;
import dlock.DlockException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.MethodClassKey;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;

/** Runs a {@link WithLock} method under its lock. */
final class LockInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Supplier<Dlock> dlock;
  private final Supplier<Timings> timings;
  private final Map<MethodClassKey, LockedMethod> methods = new ConcurrentHashMap<>();

  /** It is made before the ordinary beans, so it looks them up only when it needs them. */
  LockInterceptor(BeanFactory beans) {
    this.beans = beans;
    dlock = SingletonSupplier.of(() -> beans.getBean(Dlock.class));
    timings =
        SingletonSupplier.of(
            () -> beans.getBeanProvider(Timings.class).getIfAvailable(() -> Timings.NONE));
  }

  /** Throws if the method cannot be locked as its annotation says. */
  LockedMethod describe(Method method, Class<?> beanClass) {
    MethodClassKey key = new MethodClassKey(method, beanClass);
    LockedMethod known = methods.get(key);
    if (known == null) {
      DlockProperties defaults = beans.getBean(DlockProperties.class);
      try {
        // The methods of a JDK proxy are final, and have lost their parameters' names.
        boolean isProxy = Proxy.isProxyClass(beanClass);
        Method specific = isProxy ? method : AopUtils.getMostSpecificMethod(method, beanClass);
        known = new LockedMethod(specific, beanClass, defaults, beans.getBean(Environment.class));
      } catch (RuntimeException e) {
        throw new IllegalStateException("@WithLock on " + method + ": " + e.getMessage(), e);
      }
      methods.put(key, known);
    }
    return known;
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    Object bean = invocation.getThis();
    LockedMethod method = describe(invocation.getMethod(), AopUtils.getTargetClass(bean));
    Function<List<Claim>, Claim> newClaim =
        around -> new Claim(dlock.get(), timings.get(), method, invocation.getArguments(), around);
    return switch (method.completion) {
      case ON_RETURN -> untilReturn(invocation, enter(newClaim));
      case FUTURE -> untilCompletion(invocation, newClaim);
      case MONO -> ReactiveLocking.mono(invocation, newClaim);
      case FLUX -> ReactiveLocking.flux(invocation, newClaim);
    };
  }

  /** Waits on this thread, and joins its transaction. */
  static Claim enter(Function<List<Claim>, Claim> newClaim) {
    Claim claim = newClaim.apply(ThreadClaims.current());
    try {
      claim.acquire();
      ThreadClaims.keepForTransaction(claim);
      return claim;
    } catch (RuntimeException e) {
      claim.releaseQuietly();
      throw e;
    }
  }

  /** If the method throws, the claim is released. */
  private static Object proceed(MethodInvocation invocation, Claim claim) throws Throwable {
    try {
      return ThreadClaims.proceedUnder(claim, invocation);
    } catch (Throwable e) {
      claim.releaseQuietly();
      throw e;
    }
  }

  private static Object untilReturn(MethodInvocation invocation, Claim claim) throws Throwable {
    Object result = proceed(invocation, claim);
    claim.release();
    if (result != null) {
      // A declared type such as Object does not tell.
      Completion.refuseIfLazy(result.getClass());
    }
    return result;
  }

  /** The body runs on the caller's thread, which has its transaction and its security context. */
  private static CompletableFuture<Object> untilCompletion(
      MethodInvocation invocation, Function<List<Claim>, Claim> newClaim) throws Throwable {
    Claim claim;
    try {
      claim = enter(newClaim);
    } catch (DlockException e) {
      return CompletableFuture.failedFuture(e);
    }
    CompletionStage<?> work = (CompletionStage<?>) proceed(invocation, claim);
    if (work == null) {
      claim.release();
      return null;
    }
    CompletableFuture<Object> result = new CompletableFuture<>();
    work.whenComplete(
        (value, error) ->
            claim
                .releaseAsync(error != null)
                .whenComplete((none, loss) -> settle(result, value, error != null ? error : loss)));
    result.whenComplete(
        (value, error) -> {
          if (result.isCancelled()) {
            work.toCompletableFuture().cancel(false);
          }
        });
    return result;
  }

  private static void settle(CompletableFuture<Object> result, Object value, Throwable error) {
    if (error == null) {
      result.complete(value);
    } else {
      result.completeExceptionally(error instanceof CompletionException ? error.getCause() : error);
    }
  }
}
