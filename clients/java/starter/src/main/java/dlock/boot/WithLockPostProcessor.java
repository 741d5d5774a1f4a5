package dlock.boot;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.springframework.aop.Advisor;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.autoproxy.AbstractBeanFactoryAwareAdvisingPostProcessor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.annotation.AnnotationMatchingPointcut;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.scheduling.annotation.AsyncAnnotationAdvisor;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.util.ReflectionUtils;

/**
 * Puts the lock in front of the advice that a bean has already. An ordinary advisor would be sorted
 * among them, and a transaction with the highest precedence could then be outside the lock.
 */
@SuppressWarnings("serial")
final class WithLockPostProcessor extends AbstractBeanFactoryAwareAdvisingPostProcessor {
  private LockInterceptor interceptor;

  WithLockPostProcessor() {
    setBeforeExistingAdvisors(true);
    setProxyTargetClass(true);
    // Those of @Scheduled and of listeners come last, and must find the proxy.
    setOrder(LOWEST_PRECEDENCE - 1);
  }

  @Override
  public void setBeanFactory(BeanFactory beans) {
    super.setBeanFactory(beans);
    interceptor = new LockInterceptor(beans);
    var pointcut = new AnnotationMatchingPointcut(null, WithLock.class, true);
    advisor = new DefaultPointcutAdvisor(pointcut, interceptor);
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    if (bean instanceof PlatformTransactionManager
        && bean instanceof ConfigurableTransactionManager manager) {
      guardCommits(manager);
    }
    checkMethods(AopUtils.getTargetClass(bean));
    if (AopUtils.isJdkDynamicProxy(bean)) {
      // A repository has interfaces that its target does not implement.
      checkMethods(bean.getClass());
    }
    Object result = super.postProcessAfterInitialization(bean, name);
    if (result instanceof Advised proxy && proxy.indexOf(advisor) >= 0) {
      putAsyncFirst(proxy);
    }
    return result;
  }

  private static void guardCommits(ConfigurableTransactionManager manager) {
    List<TransactionExecutionListener> listeners =
        new ArrayList<>(manager.getTransactionExecutionListeners());
    listeners.add(ThreadClaims.COMMIT_GUARD);
    manager.setTransactionExecutionListeners(listeners);
  }

  private void checkMethods(Class<?> type) {
    if (Proxy.isProxyClass(type)) {
      Stream.of(type.getInterfaces()).forEach(this::checkMethods);
    } else if (AnnotationUtils.isCandidateClass(type, WithLock.class)) {
      ReflectionUtils.doWithMethods(
          type,
          method -> interceptor.describe(method, type),
          method -> !method.isSynthetic() && LockedMethod.annotationOf(method) != null);
    }
  }

  /** The lock must be taken on the thread that does the work, and not on the one that submits. */
  private static void putAsyncFirst(Advised proxy) {
    for (Advisor other : proxy.getAdvisors()) {
      if (other instanceof AsyncAnnotationAdvisor) {
        proxy.removeAdvisor(other);
        proxy.addAdvisor(0, other);
      }
    }
  }
}
