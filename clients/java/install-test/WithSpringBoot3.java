import dlock.Dlock;
import dlock.lettuce.LettuceLocks;
import dlock.spring.SpringLocks;
import io.lettuce.core.RedisClient;
import java.util.concurrent.locks.Lock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.integration.support.locks.LockRegistry;

/** Takes a lock under Spring Boot 3, where LockRegistry has no type parameter. */
@EnableAutoConfiguration
class WithSpringBoot3 {
  @Bean
  Dlock dlock(LettuceConnectionFactory factory) {
    return LettuceLocks.create((RedisClient) factory.getRequiredNativeClient());
  }

  @Bean
  LockRegistry registry(Dlock dlock) {
    return SpringLocks.registry(dlock, "installed");
  }

  public static void main(String[] args) {
    String[] settings = {"--spring.data.redis.url=" + args[0], "--logging.level.root=warn"};
    try (var context = SpringApplication.run(WithSpringBoot3.class, settings)) {
      Lock lock = context.getBean(LockRegistry.class).obtain("boot");
      lock.lock();
      if (context.getBean(Dlock.class).request("installed:boot").tryAcquire().isPresent()) {
        throw new AssertionError("The lock was granted twice.");
      }
      lock.unlock();
      System.out.println("Spring Boot 3 took the lock");
    }
  }
}
