import dlock.Dlock;
import dlock.lettuce.LettuceLocks;
import dlock.spring.SpringLocks;
import io.lettuce.core.RedisClient;
import java.util.concurrent.locks.Lock;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.integration.support.locks.LockRegistry;

/** Takes a lock with the libraries of Spring Boot 3, where LockRegistry has no type parameter. */
@SuppressWarnings("rawtypes")
class WithSpring6 {
  @Bean
  Dlock dlock(RedisClient redis) {
    return LettuceLocks.create(redis);
  }

  @Bean
  LockRegistry registry(Dlock dlock) {
    return SpringLocks.registry(dlock, "installed");
  }

  public static void main(String[] args) {
    try (var context = new AnnotationConfigApplicationContext()) {
      context.registerBean(RedisClient.class, () -> RedisClient.create(args[0]));
      context.register(WithSpring6.class);
      context.refresh();

      Lock lock = context.getBean(LockRegistry.class).obtain("six");
      lock.lock();
      if (context.getBean(Dlock.class).request("installed:six").tryAcquire().isPresent()) {
        throw new AssertionError("The lock was granted twice.");
      }
      lock.unlock();
      System.out.println("Spring Integration 6 took the lock");
    }
  }
}
