package dlock.boot;

import dlock.Dlock;
import dlock.internal.Engine;
import io.micrometer.core.instrument.MeterRegistry;
import java.util.concurrent.TimeUnit;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;

/** Micrometer's meters. No tag has a key, because each key would be a time series of its own. */
final class Meters implements Timings, SmartInitializingSingleton {
  private final ObjectProvider<Dlock> dlock;
  private final ObjectProvider<MeterRegistry> registries;
  private volatile MeterRegistry registry;

  Meters(ObjectProvider<Dlock> dlock, ObjectProvider<MeterRegistry> registries) {
    this.dlock = dlock;
    this.registries = registries;
  }

  @Override
  public void afterSingletonsInstantiated() {
    registry = registries.getIfUnique();
    if (registry != null && dlock.getIfUnique() instanceof Engine engine) {
      registry.gauge("dlock.holds.open", engine, Engine::holdCount);
      registry.gauge("dlock.waits.open", engine, Engine::waitCount);
    }
  }

  @Override
  public void record(String meter, String method, String outcome, long nanos) {
    if (registry != null) {
      registry
          .timer(meter, "method", method, "outcome", outcome)
          .record(nanos, TimeUnit.NANOSECONDS);
    }
  }
}
