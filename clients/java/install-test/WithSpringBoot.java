import dlock.Dlock;
import dlock.Hold;
import dlock.LockLostException;
import dlock.boot.CurrentLock;
import dlock.boot.WithLock;
import io.micrometer.core.instrument.MeterRegistry;
import java.net.URI;
import java.time.Duration;
import java.util.concurrent.locks.Lock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.Assert;

/** Uses the starter's beans over whichever connection factory Spring Boot has made. */
@EnableAutoConfiguration
class WithSpringBoot {
  @WithLock(value = "'installed:' + #name", label = "#name")
  String label(Dlock dlock, String name) {
    return dlock.inspect(CurrentLock.hold().keys().get(0)).holders().get(0).label();
  }

  public static void main(String[] args) throws Exception {
    String[] settings = {
      "--spring.data.redis.host=" + URI.create(args[0]).getHost(),
      "--spring.data.redis.port=" + URI.create(args[0]).getPort(),
      "--logging.level.root=warn",
      "--spring.main.banner-mode=off"
    };
    try (var context = SpringApplication.run(WithSpringBoot.class, settings)) {
      Dlock dlock = context.getBean(Dlock.class);
      Assert.state(context.getBean(WithSpringBoot.class).label(dlock, "a").equals("a"), "label");
      Assert.state(dlock.inspect("installed:a").holders().isEmpty(), "release");
      context.getBean(MeterRegistry.class).get("dlock.hold").timer();

      Lock lock = context.getBean(LockRegistry.class).obtain("boot");
      lock.lock();
      var next = dlock.request("lock:boot", "lock:other").acquireAsync(Duration.ofMinutes(1));
      while (dlock.inspect("lock:boot").waiters().isEmpty()) {
        Assert.state(!next.isDone(), "exclusion");
      }
      lock.unlock();
      Hold ended = next.get();
      ended.close();
      try {
        dlock.request("lock:boot").resume(ended.owner(), ended.token());
        throw new AssertionError("A released hold was resumed.");
      } catch (LockLostException expected) {
        // An error reply has been read.
      }

      Object endpoint = context.getBean("healthEndpoint");
      var healthOf = endpoint.getClass().getMethod("healthForPath", String[].class);
      Object health = healthOf.invoke(endpoint, (Object) new String[] {"dlock"});
      Object status = health.getClass().getMethod("getStatus").invoke(health);
      Assert.state(status.toString().equals("UP"), "health");

      String factory = context.getBean(RedisConnectionFactory.class).getClass().getSimpleName();
      System.out.println("The starter took locks over a " + factory);
    }
  }
}
