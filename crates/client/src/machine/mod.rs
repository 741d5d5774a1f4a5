//! Every decision about the locks of one server, Sentinel service or Cluster, with no I/O and no
//! clock. docs/contributing/writing-a-client.md has the rules.
//!
//! A driver tells the [`Engine`] what has happened and what time it is. It then asks what to send,
//! whom to wake and when to call again.
//!
//! | word | meaning |
//! | --- | --- |
//! | claim | terms and an owner, which make the commands |
//! | acquisition | a claim's life: it is asked for, held and left |
//! | link | an acquisition's commands, one at a time |
//! | session | what one node has to tell this client, and the poll that fetches it |
//!
//! Each stage has `hear`, which takes an answer, and `advance`, which sends what is due and asks to
//! be woken. To call `advance` too often does no harm.

mod acquisition;
mod asking;
mod backoff;
mod claim;
mod context;
mod engine;
mod hold;
mod leaving;
mod link;
mod reply;
mod session;
mod terms;

#[cfg(test)]
#[path = "../../tests/machine/mod.rs"]
mod tests;

pub(crate) use acquisition::{Acquisition, Standing};
pub(crate) use asking::TimeLimit;
pub(crate) use backoff::Backoff;
pub(crate) use claim::Claim;
pub(crate) use context::{Id, Request, Transmit};
pub(crate) use engine::Engine;
pub(crate) use hold::{Lease, less_drift};
pub(crate) use terms::{Terms, YEAR};
