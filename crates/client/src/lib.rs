#![doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#![warn(missing_docs)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod candidate;
mod client;
mod error;
mod grant;
mod guard;
mod lock;
mod machine;
mod net;
mod quorum;
mod runtime;
mod settings;
mod status;
mod text;
mod threads;

// Public only so that main.rs can reach it: not part of the API.
#[cfg(all(feature = "cli", unix))]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "tokio")]
pub use asynchronous::AsyncGuard;
pub use candidate::{Candidate, Term};
pub use client::{Client, Quorum};
pub use error::{Error, ErrorKind};
pub use guard::Guard;
pub use lock::{Lock, Outer};
pub use status::{Holder, Leader, Status, Waiter};
