//! Asking who has a lock.

use crate::candidate::CANDIDATE_LABEL;
use crate::client::Client;
use crate::error::Error;
use crate::net::{Fields, field};
use redis::FromRedisValue;
use std::time::Duration;

/// Who holds a lock and who waits for it, at one moment. Each list has 100 entries at most.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// In the order in which their holds end.
    pub holders: Vec<Holder>,
    /// In the order of the queue.
    pub waiters: Vec<Waiter>,
}

/// One hold of a lock, in any process.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of the manual")]
pub struct Holder {
    pub owner: String,
    pub label: String,
    pub token: u64,
    pub time_held: Duration,
    pub time_left: Duration,
    pub is_revoked: bool,
}

/// One request in the queue of a lock.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of the manual")]
pub struct Waiter {
    pub owner: String,
    pub label: String,
    pub time_waited: Duration,
}

/// The [`Candidate`](crate::Candidate) that leads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// What it campaigned with.
    pub value: String,
    /// The number of its term.
    pub token: u64,
}

/// These calls block, so use `spawn_blocking` under tokio.
impl Client {
    /// Asks who holds the lock, and who waits for it.
    pub fn inspect(&self, key: impl AsRef<[u8]>) -> Result<Status, Error> {
        if self.handle.servers.len() > 1 {
            return Err(Error::invalid("a lock over several servers is inspected on each of them"));
        }
        let reply = self.handle.ask(key.as_ref(), redis::cmd("DLOCK.INFO").arg(key.as_ref()))?;
        let lock = Option::<Fields>::from_redis_value(reply)
            .map_err(|error| Error::from_redis("the server", &error.into()))?
            .unwrap_or_default();
        let list = |name| field::<Vec<Fields>>(&lock, name).unwrap_or_default();
        let holder = |it: &Fields| Holder {
            owner: owner(it),
            label: label(it),
            token: number(it, "token"),
            time_held: time(it, "held_ms"),
            time_left: time(it, "ttl_ms"),
            is_revoked: number(it, "revoked") == 1,
        };
        let waiter = |it: &Fields| Waiter {
            owner: owner(it),
            label: label(it),
            time_waited: time(it, "waited_ms"),
        };
        Ok(Status {
            holders: list("holders").iter().map(holder).collect(),
            waiters: list("waiters").iter().map(waiter).collect(),
        })
    }

    /// Asks who leads the election on this key, if anybody does.
    pub fn leader(&self, key: impl AsRef<[u8]>) -> Result<Option<Leader>, Error> {
        let leader = |it: Holder| {
            Some(Leader { value: it.label.strip_prefix(CANDIDATE_LABEL)?.into(), token: it.token })
        };
        Ok(self.inspect(key)?.holders.into_iter().filter(|it| !it.is_revoked).find_map(leader))
    }
}

fn owner(party: &Fields) -> String {
    String::from_utf8_lossy(&field::<Vec<u8>>(party, "owner").unwrap_or_default()).into()
}

fn label(party: &Fields) -> String {
    owner(party).split_once('#').map(|(_, label)| label.into()).unwrap_or_default()
}

fn number(party: &Fields, name: &str) -> u64 {
    field(party, name).unwrap_or_default()
}

fn time(party: &Fields, name: &str) -> Duration {
    Duration::from_millis(number(party, name))
}
