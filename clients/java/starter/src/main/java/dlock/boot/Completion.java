package dlock.boot;

import java.lang.reflect.Method;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.stream.Stream;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;

/** When a method's work is done, which its return type tells. */
enum Completion {
  ON_RETURN,
  FUTURE,
  MONO,
  FLUX;

  private static final int DEEPEST_TYPE_ARGUMENT = 4;

  /** Types whose work may go on after the return. So may that of a function or a reactive type. */
  private static final Set<String> LAZY =
      Set.of(
          "java.util.Enumeration",
          "java.util.Iterator",
          "java.util.Spliterator",
          "java.util.concurrent.CompletionStage",
          "java.util.concurrent.Flow$Publisher",
          "java.util.concurrent.Future",
          "java.util.stream.BaseStream",
          "kotlin.Function",
          "kotlin.Lazy",
          "kotlin.sequences.Sequence",
          "kotlinx.coroutines.Job",
          "kotlinx.coroutines.flow.Flow",
          "org.reactivestreams.Publisher",
          "org.springframework.web.context.request.async.DeferredResult",
          "org.springframework.web.context.request.async.WebAsyncTask",
          "org.springframework.web.servlet.mvc.method.annotation.ResponseBodyEmitter");

  private static final ClassValue<Boolean> IS_LAZY =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          boolean isLambda = type.isSynthetic();
          return isLambda
              || type.isAnnotationPresent(FunctionalInterface.class)
              || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null
              || isListed(type);
        }
      };

  static Completion of(Method method, Class<?> beanClass) {
    if (KotlinDetector.isSuspendingFunction(method)) {
      throw new IllegalArgumentException("A suspending function cannot be locked.");
    }
    ResolvableType type = ResolvableType.forMethodReturnType(method, beanClass);
    Class<?> raw = type.toClass();
    Completion completion =
        switch (raw.getName()) {
          case "reactor.core.publisher.Mono" -> MONO;
          case "reactor.core.publisher.Flux" -> FLUX;
          default ->
              raw == CompletableFuture.class || raw == CompletionStage.class ? FUTURE : ON_RETURN;
        };
    if (completion == ON_RETURN) {
      refuseIfLazy(raw);
    }
    refuseLazyParts(type, DEEPEST_TYPE_ARGUMENT);
    return completion;
  }

  /** Finds the likes of {@code ResponseEntity<Flux<T>>}. */
  private static void refuseLazyParts(ResolvableType type, int depth) {
    ResolvableType[] parts =
        type.isArray() ? new ResolvableType[] {type.getComponentType()} : type.getGenerics();
    for (int i = 0; i < parts.length && depth > 0; i++) {
      refuseIfLazy(parts[i].toClass());
      refuseLazyParts(parts[i], depth - 1);
    }
  }

  static void refuseIfLazy(Class<?> type) {
    if (IS_LAZY.get(type)) {
      throw new IllegalArgumentException(
          "The work of a "
              + type.getName()
              + " could go on after the lock is released. Declare a finished value, or a"
              + " CompletableFuture, CompletionStage, Mono or Flux of one.");
    }
  }

  private static boolean isListed(Class<?> type) {
    return type != null
        && (LAZY.contains(type.getName())
            || isListed(type.getSuperclass())
            || Stream.of(type.getInterfaces()).anyMatch(Completion::isListed));
  }
}
