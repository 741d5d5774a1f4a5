//! The `dlock.*` settings.

use super::clock;
use super::state::state;
use crate::ffi::{NumericSetting, TextSetting};
use dlock_core::limits::{MAX_DURATION, MAX_LOG_LEN};
use dlock_core::{Events, Settings};

pub static NUMERIC_SETTINGS: [NumericSetting; 8] = [
    NumericSetting {
        name: c"max-waiters",
        least: 0,
        most: i64::MAX,
        get: || current().max_waiters,
        set: |max_waiters| configure(Settings { max_waiters, ..current() }),
    },
    NumericSetting {
        name: c"failover-grace-ms",
        least: 0,
        most: MAX_DURATION.cast_signed(),
        get: || current().failover_grace,
        set: |failover_grace| configure(Settings { failover_grace, ..current() }),
    },
    NumericSetting {
        name: c"restart-grace-ms",
        least: 0,
        most: MAX_DURATION.cast_signed(),
        get: || current().restart_grace,
        set: |restart_grace| configure(Settings { restart_grace, ..current() }),
    },
    NumericSetting {
        name: c"confirm-replicas",
        least: 0,
        most: i32::MAX as i64,
        get: || current().confirm_replicas,
        set: |confirm_replicas| configure(Settings { confirm_replicas, ..current() }),
    },
    NumericSetting {
        name: c"confirm-timeout-ms",
        least: 1,
        most: MAX_DURATION.cast_signed(),
        get: || current().confirm_timeout,
        set: |confirm_timeout| configure(Settings { confirm_timeout, ..current() }),
    },
    NumericSetting {
        name: c"max-lease-ms",
        least: 1,
        most: MAX_DURATION.cast_signed(),
        get: || current().max_lease,
        set: |max_lease| configure(Settings { max_lease, ..current() }),
    },
    NumericSetting {
        name: c"log-max-len",
        least: 0,
        most: MAX_LOG_LEN.cast_signed(),
        get: || current().log_max_len,
        set: |log_max_len| configure(Settings { log_max_len, ..current() }),
    },
    NumericSetting {
        name: c"log-slower-than-ms",
        least: 0,
        most: MAX_DURATION.cast_signed(),
        get: || current().log_slower_than,
        set: |log_slower_than| configure(Settings { log_slower_than, ..current() }),
    },
];

pub static TEXT_SETTINGS: [TextSetting; 1] = [TextSetting {
    name: c"events",
    default: c"acquired released expired free",
    get: || current().events.names(),
    set: |text| {
        let events =
            Events::parse(text).ok_or("the events are acquired, released, expired and free")?;
        configure(Settings { events, ..current() });
        Ok(())
    },
}];

fn current() -> Settings {
    state().engine.settings()
}

fn configure(settings: Settings) {
    state().engine.configure(settings, clock::time());
}
