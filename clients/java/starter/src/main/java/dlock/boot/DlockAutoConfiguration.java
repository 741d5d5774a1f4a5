package dlock.boot;

import dlock.Dlock;
import dlock.shedlock.DlockLockProvider;
import dlock.spring.SpringLocks;
import io.micrometer.core.instrument.MeterRegistry;
import net.javacrumbs.shedlock.core.LockProvider;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.integration.support.locks.LockRegistry;

/** The starter's beans. Each gives way to a bean of the application's own. */
@AutoConfiguration
@EnableConfigurationProperties(DlockProperties.class)
public class DlockAutoConfiguration {
  @Bean
  static WithLockPostProcessor dlockPostProcessor() {
    return new WithLockPostProcessor();
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnMissingBean(Dlock.class)
  static class Client {
    @Bean
    DlockConnection dlockConnection(RedisConnectionFactory factory, DlockProperties properties) {
      return DlockConnection.open(factory, properties);
    }

    /** The connection closes it, after every bean that depends on it has been destroyed. */
    @Bean(destroyMethod = "")
    Dlock dlock(DlockConnection connection) {
      return connection.dlock();
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockProvider.class)
  static class ShedLock {
    @Bean
    @ConditionalOnMissingBean
    LockProvider dlockLockProvider(Dlock dlock, DlockProperties properties) {
      return new DlockLockProvider(dlock, properties.shedlockPrefix());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockRegistry.class)
  static class Integration {
    @Bean
    @ConditionalOnMissingBean
    @SuppressWarnings("rawtypes") // The type has a parameter only from version 7 on.
    LockRegistry dlockLockRegistry(Dlock dlock, DlockProperties properties) {
      return SpringLocks.registry(dlock, properties.registryKey(), properties.lease());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterRegistry.class)
  static class Micrometer {
    @Bean
    Meters dlockMeters(ObjectProvider<Dlock> dlock, ObjectProvider<MeterRegistry> registries) {
      return new Meters(dlock, registries);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  @ConditionalOnProperty(name = "management.health.dlock.enabled", matchIfMissing = true)
  static class Boot3Health {
    @Bean
    @ConditionalOnMissingBean(name = "dlockHealthIndicator")
    HealthIndicator dlockHealthIndicator(Dlock dlock, DlockProperties properties) {
      return () -> {
        Probe probe = Probe.of(dlock, properties.probeKey());
        return Health.status(probe.status()).withDetails(probe.details()).build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.health.contributor.HealthIndicator.class)
  @ConditionalOnMissingClass("org.springframework.boot.actuate.health.HealthIndicator")
  @ConditionalOnProperty(name = "management.health.dlock.enabled", matchIfMissing = true)
  static class Boot4Health {
    @Bean
    @ConditionalOnMissingBean(name = "dlockHealthIndicator")
    org.springframework.boot.health.contributor.HealthIndicator dlockHealthIndicator(
        Dlock dlock, DlockProperties properties) {
      return () -> {
        Probe probe = Probe.of(dlock, properties.probeKey());
        return org.springframework.boot.health.contributor.Health.status(probe.status())
            .withDetails(probe.details())
            .build();
      };
    }
  }
}
