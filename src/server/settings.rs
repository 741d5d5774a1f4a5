//! The `dlock.*` settings.

use super::state::state;
use crate::ffi::NumericSetting;
use dlock_core::Settings;
use dlock_core::limits::MAX_DURATION;

pub static SETTINGS: [NumericSetting; 3] = [
    NumericSetting {
        name: c"max-waiters",
        most: i64::MAX,
        get: || current().max_waiters,
        set: |max_waiters| configure(Settings { max_waiters, ..current() }),
    },
    NumericSetting {
        name: c"failover-grace-ms",
        most: MAX_DURATION.cast_signed(),
        get: || current().failover_grace,
        set: |failover_grace| configure(Settings { failover_grace, ..current() }),
    },
    NumericSetting {
        name: c"restart-grace-ms",
        most: MAX_DURATION.cast_signed(),
        get: || current().restart_grace,
        set: |restart_grace| configure(Settings { restart_grace, ..current() }),
    },
];

fn current() -> Settings {
    state().engine.settings()
}

fn configure(settings: Settings) {
    state().engine.configure(settings);
}
