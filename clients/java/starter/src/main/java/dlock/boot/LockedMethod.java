package dlock.boot;

import dlock.LockRequest;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.Duration;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.env.Environment;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;

/** One method's {@link WithLock}, parsed and checked. */
final class LockedMethod {
  final String name;
  final Completion completion;
  final ArgumentExpression keys;
  final Duration waitFor;

  private final WithLock terms;
  private final ArgumentExpression label;
  private final Duration lease;
  private final Duration maxHold;
  private final Duration minHold;

  LockedMethod(Method method, Class<?> beanClass, DlockProperties defaults, Environment settings) {
    checkInterceptable(method, beanClass);
    name = ClassUtils.getShortName(method.getDeclaringClass()) + "." + method.getName();
    completion = Completion.of(method, beanClass);
    terms = annotationOf(method);
    keys = new ArgumentExpression(terms.value(), method);
    label = terms.label().isEmpty() ? null : new ArgumentExpression(terms.label(), method);
    waitFor = time(terms.waitFor(), settings, defaults.waitFor());
    minHold = time(terms.minHold(), settings, Duration.ZERO);
    maxHold = time(terms.maxHold(), settings, null);
    boolean isCapped = maxHold != null && maxHold.compareTo(defaults.lease()) < 0;
    lease = time(terms.lease(), settings, isCapped ? maxHold : defaults.lease());
  }

  /** Returns null if neither the method nor one that it overrides has the annotation. */
  static WithLock annotationOf(Method method) {
    return AnnotatedElementUtils.findMergedAnnotation(method, WithLock.class);
  }

  private static void checkInterceptable(Method method, Class<?> beanClass) {
    int modifiers = method.getModifiers();
    Assert.isTrue(
        (modifiers & (Modifier.PRIVATE | Modifier.FINAL | Modifier.STATIC)) == 0,
        "A proxy cannot intercept a private, final or static method.");
    Assert.isTrue(
        (modifiers & (Modifier.PUBLIC | Modifier.PROTECTED)) != 0
            || method.getDeclaringClass().getPackageName().equals(beanClass.getPackageName()),
        "A proxy cannot intercept a package-private method from another package.");
    MergedAnnotations others = MergedAnnotations.from(method);
    Assert.isTrue(
        !others.isPresent("jakarta.annotation.PostConstruct")
            && !others.isPresent("jakarta.annotation.PreDestroy"),
        "A proxy cannot intercept a method that Spring calls on the bean itself.");
  }

  private static Duration time(String text, Environment settings, Duration otherwise) {
    return text.isEmpty()
        ? otherwise
        : DurationStyle.detectAndParse(settings.resolveRequiredPlaceholders(text));
  }

  LockRequest withTerms(LockRequest plain, Object[] arguments) {
    LockRequest request =
        plain.lease(lease).minHold(minHold).renewInBackground(terms.renewInBackground());
    request = maxHold == null ? request : request.maxHold(maxHold);
    request = terms.shared() ? request.shared() : request;
    request = terms.limit() == 0 ? request : request.limit(terms.limit());
    request = terms.weight() == 1 ? request : request.weight(terms.weight());
    return label == null ? request : request.label(label.text(arguments));
  }

  /** Whether a hold of this method keeps out all that a hold of the other one would. */
  boolean covers(LockedMethod other) {
    boolean isExclusive = !terms.shared() && terms.limit() == 0;
    boolean isOtherShared = other.terms.shared() || other.terms.limit() != 0;
    return isExclusive
        || (isOtherShared
            && terms.limit() == other.terms.limit()
            && terms.weight() >= other.terms.weight());
  }
}
