//! Taking and holding a lock, on one server or on several. Both kinds of guard are built on this.

use crate::error::{Error, ErrorKind, Result};
use crate::lock::Lock;
use crate::machine::{Claim, Engine, Id, Standing, TimeLimit};
use crate::quorum::{self, Votes};
use crate::runtime::{Sender, Ticket, watch};
use crate::text::inert;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, slice};

/// To drop it releases the hold in the background.
pub(crate) struct Grant {
    pub claim: Arc<Claim>,
    pub token: Option<u64>,
    basis: Basis,
}

enum Basis {
    One(Ticket),
    Several(Votes),
}

impl Grant {
    /// `None` means that the lock is busy.
    pub async fn acquire(lock: &Lock, wait: Duration, sender: Sender) -> Result<Option<Self>> {
        match Self::require(lock, wait, sender).await {
            Err(error) if error.kind() == ErrorKind::Busy => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn require(lock: &Lock, wait: Duration, sender: Sender) -> Result<Self> {
        let Lock { handle, terms } = lock;
        terms.validate(handle.needed, handle.servers.len())?;
        let grant = if handle.servers.len() > 1 {
            let votes = Box::pin(quorum::elect(lock, wait)).await?.ok_or_else(Error::busy);
            votes.map(|it| Self { claim: it.claim.clone(), token: None, basis: Basis::Several(it) })
        } else {
            Self::ask(lock, handle.new_claim(terms), wait, None, sender).await
        };
        grant
            .map_err(|error| if error.is_busy() { error.with_kind(ErrorKind::Busy) } else { error })
    }

    pub async fn resume(lock: &Lock, owner: &str, token: u64, sender: Sender) -> Result<Self> {
        lock.terms.validate(lock.handle.needed, lock.handle.servers.len())?;
        if lock.handle.servers.len() > 1 {
            return Err(Error::invalid("a lock over several servers cannot be resumed"));
        }
        let claim = Claim::new(lock.terms.clone(), owner.into());
        Self::ask(lock, claim, Duration::ZERO, Some(token), sender).await
    }

    async fn ask(
        lock: &Lock,
        claim: Arc<Claim>,
        wait: Duration,
        resumed: Option<u64>,
        sender: Sender,
    ) -> Result<Self> {
        let limit = TimeLimit::new(Instant::now(), wait, lock.handle.servers[0].timeout);
        let mut ticket = lock.handle.start((0, sender), &claim, limit, resumed)?;
        if resumed.is_some() {
            // Until the caller has it, the hold is not ours to end.
            ticket.on_drop = Engine::detach;
        }
        let outcome = || match ticket.standing() {
            Standing::Asking(_) => None,
            Standing::Held(lease) | Standing::Lost(lease) => Some(Ok(lease.token)),
            Standing::Failed(error) => Some(Err(error)),
        };
        let token = watch(slice::from_ref(&ticket), outcome).await?;
        ticket.on_drop = Engine::forget;
        Ok(Self { claim, token: Some(token), basis: Basis::One(ticket) })
    }

    pub fn valid_until(&self) -> Result<Instant> {
        match &self.basis {
            Basis::One(ticket) => match ticket.standing() {
                Standing::Held(lease) => Ok(lease.until),
                _ => Err(ticket.prognosis()),
            },
            Basis::Several(votes) => votes.valid_until(),
        }
    }

    pub fn time_left(&self) -> Result<Duration> {
        Ok(self.valid_until()? - Instant::now())
    }

    /// Why the hold will end when its time is up, if nothing changes.
    #[cfg(feature = "cli")]
    pub fn prognosis(&self) -> Error {
        match &self.basis {
            Basis::One(ticket) => ticket.prognosis(),
            Basis::Several(votes) => votes.prognosis(),
        }
    }

    pub async fn lost(&self) -> Error {
        watch(self.tickets(), || self.valid_until().err()).await
    }

    pub async fn downgrade(&self, sender: Sender) -> Result<()> {
        match &self.basis {
            Basis::One(ticket) => call(ticket, sender, Engine::downgrade).await,
            Basis::Several(votes) => votes.downgrade().await,
        }
    }

    pub async fn release(self, sender: Sender) -> Result<()> {
        match &self.basis {
            Basis::One(ticket) => call(ticket, sender, Engine::leave).await,
            Basis::Several(votes) => votes.release().await,
        }
    }

    pub fn detach(&self) {
        self.tickets().iter().for_each(|ticket| ticket.tell(Sender::Background, Engine::detach));
    }

    pub fn describe(&self, name: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct(name)
            .field("key", &inert(&self.claim.terms.keys[0]))
            .field("owner", &self.claim.owner)
            .field("token", &self.token)
            .finish_non_exhaustive()
    }

    fn tickets(&self) -> &[Ticket] {
        match &self.basis {
            Basis::One(ticket) => slice::from_ref(ticket),
            Basis::Several(votes) => &votes.tickets,
        }
    }
}

async fn call(ticket: &Ticket, sender: Sender, start: fn(&mut Engine, Instant, Id)) -> Result<()> {
    ticket.tell(sender, start);
    watch(slice::from_ref(ticket), || ticket.report()).await
}
