//! What operators run and copy: the runbook, the files in `deploy`, the packages and the tools.

// Shared by the tests.
mod files;
mod host;

mod bench;
mod compose;
mod cron;
mod faults;
mod metrics;
mod packages;
mod runbook;
#[cfg(target_os = "linux")]
mod systemd;
