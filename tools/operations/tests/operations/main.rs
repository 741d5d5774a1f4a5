//! Runs what operators copy: the commands in the docs, and the files in `deploy`.

mod cron;
mod files;
mod host;
mod metrics;
mod runbook;
#[cfg(target_os = "linux")]
mod systemd;
