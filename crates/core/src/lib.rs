//! The rules of a lock: holds, queues, deadlines, tokens, grace and the stored format.
//!
//! Nothing here knows of Redis or reads a clock. The caller says what some keys hold and what time
//! it is, and gets back the [`Effects`] to carry out. docs/contributing/design.md has the words and invariants.

#![forbid(unsafe_code)]

mod change;
pub mod codec;
mod effects;
mod hazard;
mod hold;
mod ids;
mod incident;
pub mod limits;
mod name;
mod owner;
mod packed;
mod refusal;
pub mod request;
mod rules;
mod schedule;
mod state;
pub mod succession;
mod time;

pub use change::Change;
pub use effects::{
    Effects, Event, Events, Listener, OpenKey, Outcome, Replication, Ticket, Via, Wake,
};
pub use hazard::{Hazard, NO_HAZARD};
pub use hold::{Hold, Mode};
pub use ids::{ClientId, LockId, PromiseId, Token, WaiterId};
pub use incident::{Cause, Incident};
pub use name::{Name, OwnedName};
pub use refusal::{Refusal, shown};
pub use rules::{
    Acquired, Checked, Obstacle, Origin, Report, ServerFacts, Step, Task, Told, Transaction, View,
};
pub use schedule::Priority;
pub use state::{Engine, Histogram, Lock, Log, Settings, Stats, Waiter, session_id};
pub use succession::GraceCause;
pub use time::{Millis, Now, Time};
