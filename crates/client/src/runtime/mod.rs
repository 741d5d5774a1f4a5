//! Runs the state machine: its clock, its threads, and the way for a caller to wait for it.
//!
//! For each URL, a client has one timer thread, and for each node one thread that polls and a few
//! that send. Futures use the same threads, so a busy executor cannot delay a renewal.

mod batches;
mod ffi;
mod handle;
mod reactor;
mod waiting;

#[cfg(feature = "cli")]
pub(crate) use ffi::await_endings;
pub(crate) use handle::{Handle, Ticket};
pub(crate) use reactor::Sender;
pub(crate) use waiting::{block_for, block_on, watch, watch_until};
