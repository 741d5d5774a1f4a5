package tickets;

import dlock.Dlock;
import dlock.lettuce.LettuceLocks;
import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Builds on Spring Boot's own Redis client, so the spring.data.redis settings apply to locks. */
@Configuration
class DlockConfiguration {
  @Bean
  Dlock dlock(LettuceConnectionFactory factory) {
    AbstractRedisClient client = factory.getRequiredNativeClient();
    return client instanceof RedisClusterClient cluster
        ? LettuceLocks.create(cluster)
        : LettuceLocks.create((RedisClient) client);
  }
}
