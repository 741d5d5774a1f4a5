#![doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#![warn(missing_docs)]

mod client;
mod command;
mod deployment;
mod error;
mod guard;
mod hold;
mod lock;
mod pool;
mod quorum;
mod renewal;
mod settings;
mod text;
mod wait;

// Public only so that main.rs can reach it: not part of the API.
#[cfg(all(feature = "cli", unix))]
#[doc(hidden)]
pub mod cli;

pub use client::{Client, Quorum};
pub use error::{Error, ErrorKind};
pub use guard::Guard;
pub use lock::Lock;

use std::sync::{Mutex, MutexGuard, PoisonError};

type Result<T> = std::result::Result<T, Error>;

/// Ignores poisoning, so that a guard can still release while its thread unwinds.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
