//! Every decision about a lock, with no I/O and no clock. docs/writing-a-client.md has the rules.
//!
//! A driver tells the [`Engine`] what has happened and what time it is. It then asks what to send,
//! whom to wake and when to call again.
//!
//! | word | meaning |
//! | --- | --- |
//! | session | one acquisition, from its first command until nothing of it can be left on a server |
//! | claim | a session's terms and owner, which make its commands |
//! | peer | what is known of one server, Sentinel service or Cluster |
//! | link | a claim's commands to one peer, one at a time |
//! | vote | a hold's standing on one peer |
//! | teardown | the removal of a claim from one peer |
//!
//! Each piece has an `advance` method, which reads its reply, sends what is due and asks to be woken.
//! To call it too often does no harm.

mod backoff;
mod claim;
mod context;
mod election;
mod engine;
mod hold;
mod link;
mod nesting;
mod peer;
mod release;
mod session;
mod teardown;
mod terms;
mod time_limit;
mod waiter;

#[cfg(feature = "cli")]
pub(crate) use backoff::Backoff;
pub(crate) use context::{Id, Request, Transmit};
pub(crate) use engine::Engine;
pub(crate) use peer::{Peer, Subscribe};
pub(crate) use session::{Grant, Outcome};
pub(crate) use terms::Terms;
