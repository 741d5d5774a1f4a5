//! The rules of a lock: holds, queues, deadlines, tokens, grace and the stored format.
//!
//! Nothing here knows of Redis or reads a clock. The caller says what a key holds and what time
//! it is, and gets back a [`Journal`] of what to do about it. docs/design.md has the invariants.

#![forbid(unsafe_code)]

mod engine;
pub mod format;
mod grace;
mod hold;
mod journal;
pub mod limits;
mod lock;
mod name;
mod packed;
mod queue;
mod receipts;
mod refusal;
pub mod request;
mod table;
mod time;
mod tokens;
mod watchdog;

pub use engine::{Acquired, Engine, Found, Origin, Settings, Stats, Task, Turn, View};
pub use hold::{Hold, Mode};
pub use journal::{Effect, Event, Journal, Outcome};
pub use lock::Lock;
pub use name::{Name, OwnedName};
pub use queue::{Ticket, Waiter};
pub use refusal::Refusal;
pub use table::LockId;
pub use time::{Millis, Now, Time};
pub use tokens::Token;

/// A connection, as the server numbers them.
pub type ClientId = u64;
