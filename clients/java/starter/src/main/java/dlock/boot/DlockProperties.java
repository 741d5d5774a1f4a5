package dlock.boot;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/** The {@code dlock.*} properties, which docs/spring.md describes. */
@ConfigurationProperties("dlock")
public record DlockProperties(
    @DefaultValue("10s") Duration waitFor,
    @DefaultValue("30s") Duration lease,
    @DefaultValue("5s") Duration timeout,
    @DefaultValue("false") boolean otherLocksAreBusy,
    @DefaultValue("true") boolean checkAtStart,
    @DefaultValue("lock:dlock-probe") String probeKey,
    @DefaultValue("10s") Duration shutdownWait,
    @DefaultValue("lock") String registryKey,
    @DefaultValue("job-lock:default:") String shedlockPrefix) {}
