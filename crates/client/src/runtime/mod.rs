//! Runs the state machine: its clock, its threads, and the two ways for a caller to wait for it.
//!
//! A client has one scheduler thread, one thread for its subscription, and a few senders for each
//! node. Futures use the same threads, so a busy executor cannot delay a renewal.

mod batches;
mod blocking;
mod ffi;
#[cfg(feature = "tokio")]
mod future;
mod handle;
mod reactor;
mod subscriber;

#[cfg(feature = "tokio")]
pub(crate) use future::OnDrop;
pub(crate) use handle::{Handle, Ticket};
