package dlock.boot;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs a bean's method under a lock, which is released only after the transaction has ended. A
 * method that returns a {@code CompletableFuture}, {@code CompletionStage}, {@code Mono} or {@code
 * Flux} keeps it until that completes or is cancelled. {@link CurrentLock} has the token.
 *
 * <pre><code>
 * &#64;WithLock("'tickets:' + #concert")
 * &#64;Transactional
 * public void sell(String concert) { ... }
 * </code></pre>
 *
 * <p>As with {@code @Transactional}, a call on {@code this} bypasses the annotation. Times are
 * written as in Boot's properties, such as {@code 500ms}, and may be <code>${placeholders}</code>.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface WithLock {
  /** A SpEL expression over the arguments. It gives the key, or a collection of keys. */
  String value();

  /** How long to wait before a {@link dlock.LockBusyException}, or else {@code dlock.wait-for}. */
  String waitFor() default "";

  /** See {@link dlock.LockRequest#lease}. The default is {@code dlock.lease}. */
  String lease() default "";

  /** See {@link dlock.LockRequest#maxHold}. */
  String maxHold() default "";

  /** See {@link dlock.LockRequest#minHold}. */
  String minHold() default "";

  /** See {@link dlock.LockRequest#shared}. */
  boolean shared() default false;

  /** See {@link dlock.LockRequest#limit}. With 0 there is none. */
  int limit() default 0;

  /** See {@link dlock.LockRequest#weight}. */
  int weight() default 1;

  /** See {@link dlock.LockRequest#renewInBackground}. */
  boolean renewInBackground() default true;

  /** A SpEL expression over the arguments. See {@link dlock.LockRequest#label}. */
  String label() default "";
}
