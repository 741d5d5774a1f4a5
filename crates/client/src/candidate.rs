//! Leader election: a lock that is asked for again after each loss.

use crate::error::Error;
use crate::grant::Grant;
use crate::lock::Lock;
use crate::machine::YEAR;
use crate::runtime::{Sender, block_for, block_on};
use futures_lite::future::or;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// It tells the server that long waits and holds are meant.
pub(crate) const CANDIDATE_LABEL: &str = "leader:";

/// One side in an election. A clone is the same candidate, so another thread can make it resign.
#[derive(Clone, Debug)]
pub struct Candidate {
    lock: Lock,
    /// A channel that carries nothing, and is closed by the resignation.
    resignation: (async_channel::Sender<()>, async_channel::Receiver<()>),
}

/// One time as the leader. The lock is released when the leader's code has dropped it.
pub struct Term {
    grant: Arc<Grant>,
    candidate: Candidate,
}

impl Lock {
    /// A candidate for this lock. Others see `value` in [`Client::leader`](crate::Client::leader).
    pub fn candidate(self, value: &str) -> Candidate {
        let lock = self.label(format!("{CANDIDATE_LABEL}{value}"));
        Candidate { lock, resignation: async_channel::bounded(1) }
    }
}

impl Candidate {
    /// Waits for its turn, and calls `lead`, which must return when its term ends. After a loss it
    /// joins the queue again. If `lead` returns sooner, the candidate resigns with that result.
    /// `None` means that it resigned while it was not the leader.
    pub fn campaign<T>(&self, mut lead: impl FnMut(Term) -> T) -> Result<Option<T>, Error> {
        block_on(self.campaign_async(|term| ready(lead(term))))
    }

    /// [`Self::campaign`] as a future. To drop it resigns.
    pub async fn campaign_async<T, F: Future<Output = T>>(
        &self,
        mut lead: impl FnMut(Term) -> F,
    ) -> Result<Option<T>, Error> {
        if self.lock.handle.servers.len() > 1 {
            return Err(Error::invalid("an election needs a queue, and so one URL"));
        }
        loop {
            let resigned = async {
                self.resigned().await;
                None
            };
            // Only a wait with an end goes on at a server that is down from the start.
            let wait = async { Some(Grant::acquire(&self.lock, YEAR, Sender::Background).await) };
            let grant = match or(resigned, wait).await {
                None => return Ok(None),
                Some(Ok(Some(grant))) => Arc::new(grant),
                Some(Err(error)) if !error.may_pass() => return Err(error),
                Some(_) => continue,
            };
            let result = lead(Term { grant: grant.clone(), candidate: self.clone() }).await;
            let has_lasted = grant.time_left().is_ok();
            if let Some(grant) = Arc::into_inner(grant) {
                // If this fails, the next leader waits for the end of the lease.
                let _ = grant.release(Sender::Background).await;
            }
            if has_lasted {
                return Ok(Some(result));
            }
        }
    }

    /// Ends the term, or leaves the queue, for good. It does not wait for the campaign to return.
    pub fn resign(&self) {
        self.resignation.0.close();
    }

    async fn resigned(&self) {
        let _ = self.resignation.1.recv().await;
    }
}

impl Term {
    /// The fencing token, which is greater than that of every earlier term.
    pub fn token(&self) -> u64 {
        self.grant.token.expect("an election has one server")
    }

    /// See [`Guard::time_left`](crate::Guard::time_left).
    pub fn time_left(&self) -> Result<Duration, Error> {
        self.grant.time_left()
    }

    /// Sleeps for `limit`, or until the term ends. Says whether it has ended.
    #[must_use = "this says whether to stop"]
    pub fn wait_for_end(&self, limit: Duration) -> bool {
        block_for(limit, pin!(self.ended())).is_some()
    }

    /// Ready when the lead is lost, or the candidate resigns. It is safe to cancel.
    pub async fn ended(&self) {
        or(self.candidate.resigned(), async { drop(self.grant.lost().await) }).await;
    }
}
