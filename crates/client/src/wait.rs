//! Taking a lock on one deployment, by way of its queue.
//!
//! A blocked connection cannot tell a long queue from a dead server. So a waiter asks again at
//! intervals, on another connection: the new turn takes over its place in the queue, and the reply
//! that this gives the old turn shows that the server is alive.

use crate::command::Claim;
use crate::deployment::{Backoff, Deployment};
use crate::hold::{Hold, Part};
use crate::lock::Terms;
use crate::{Client, Error, ErrorKind, Result, renewal};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// How often a waiter looks whether it is cancelled.
const TICK: Duration = Duration::from_millis(50);
/// How long a waiter sits out a failover. Sentinel takes 30 s by default to notice a death.
const FAILOVER_TIME: Duration = Duration::from_secs(60);
/// How many grants may run out unconfirmed before the lease is taken to be too short.
const MAX_MISSED_GRANTS: usize = 3;

pub(crate) struct Patience<'a> {
    pub waits: bool,
    /// `None` is never.
    pub end: Option<Instant>,
    pub cancelled: &'a dyn Fn() -> bool,
}

impl Patience<'_> {
    pub fn left(&self) -> Duration {
        match self.end {
            _ if !self.waits || (self.cancelled)() => Duration::ZERO,
            Some(end) => end.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        }
    }

    pub fn is_over(&self) -> bool {
        self.left().is_zero()
    }
}

pub(crate) fn acquire(
    client: &Client,
    terms: &Terms,
    patience: &Patience,
) -> Result<Option<Arc<Hold>>> {
    let (sender, replies) = mpsc::channel();
    let claim = Arc::new(Claim::new(terms.clone()));
    let servers = &client.servers[0];
    let mut waiter = Waiter {
        servers,
        claim,
        patience,
        sender,
        replies,
        turn: 0,
        unanswered: 0,
        met_grace: false,
    };
    match waiter.obtain() {
        Ok(Some(part)) => renewal::start(client, waiter.claim, vec![part]).map(Some),
        // The server has said that we hold nothing.
        Ok(None) if waiter.unanswered == 0 && !waiter.met_grace => Ok(None),
        result => {
            waiter.withdraw();
            result.map(|_| None)
        }
    }
}

/// A turn's number, and the token if it was granted.
type Reply = (u64, Result<Option<u64>>);

struct Waiter<'a> {
    servers: &'a Arc<Deployment>,
    claim: Arc<Claim>,
    patience: &'a Patience<'a>,
    sender: mpsc::Sender<Reply>,
    replies: mpsc::Receiver<Reply>,
    /// The number of the latest turn.
    turn: u64,
    unanswered: usize,
    /// A holder's resend can get `GRACE` too, so that does not show that we hold nothing.
    met_grace: bool,
}

impl Waiter<'_> {
    fn obtain(&mut self) -> Result<Option<Part>> {
        let mut backoff = Backoff::default();
        let mut missed = 0;
        let mut rounds = 0;
        while missed < MAX_MISSED_GRANTS {
            let sent = Instant::now();
            let is_first = rounds == 0;
            rounds += 1;
            let asked = match self.ask() {
                Err(error) if self.sits_out(&error, &mut backoff) => continue,
                asked => asked?,
            };
            let token = match asked {
                // The cap counts from the grant, so a resend may get less than a lease. Only the
                // very first send is sure to have come before the grant.
                Some(token) if is_first && sent.elapsed() < self.claim.terms.renewal_period() => {
                    return Ok(Some(Part::held(token, sent, self.claim.terms.lease())));
                }
                Some(token) => token,
                None if self.patience.is_over() => return Ok(None),
                None => match self.queue() {
                    Ok(Some(token)) => token,
                    Err(error) if self.sits_out(&error, &mut backoff) => continue,
                    Err(error) if error.is_transient() && !self.patience.is_over() => {
                        thread::sleep(backoff.next());
                        continue;
                    }
                    result => return result.map(|_| None),
                },
            };
            match self.confirm(token) {
                Ok(part) if part.is_valid() => return Ok(Some(part)),
                Err(error) if self.sits_out(&error, &mut backoff) => {}
                Err(error) if !error.ends_hold() => return Err(error),
                _ => missed += 1,
            }
        }
        let message = "each grant ran out before it was confirmed: the lease is too short";
        Err(Error::new(ErrorKind::Unconfirmed, message))
    }

    /// Pauses and returns true if the server only puts us off, and there is time to ask again.
    fn sits_out(&self, error: &Error, backoff: &mut Backoff) -> bool {
        let goes_on = error.is_postponement() && !self.patience.is_over();
        if goes_on {
            thread::sleep(backoff.next().min(self.patience.left()));
        }
        goes_on
    }

    /// Asks without waiting.
    fn ask(&mut self) -> Result<Option<u64>> {
        match self.persist(|deadline| self.claim.acquire(self.servers, None, deadline)) {
            Err(error) if error.kind() == ErrorKind::Grace && self.patience.waits => {
                self.met_grace = true;
                Ok(None)
            }
            result => result,
        }
    }

    /// Nobody knows when in a wait the lease began, so only a renewal says how much is left.
    fn confirm(&self, token: u64) -> Result<Part> {
        self.persist(|deadline| {
            let sent = Instant::now();
            Ok(Part::held(token, sent, self.claim.renew(self.servers, token, deadline)?))
        })
    }

    fn persist<T>(&self, attempt: impl Fn(Instant) -> Result<T>) -> Result<T> {
        let mut time = self.servers.timeout;
        if self.servers.fails_over() {
            time = time.max(FAILOVER_TIME.min(self.patience.left()));
        }
        // A wait sits out a postponement for its own time. A try never sits out a grace.
        let gives_up = |error: &Error| {
            (self.patience.cancelled)()
                || error.kind() == ErrorKind::Grace
                || (self.patience.waits && error.is_postponement())
        };
        self.servers.persist(Instant::now() + time, &gives_up, attempt)
    }

    /// Stands in the queue until it is our turn, patience ends or the server fails.
    fn queue(&mut self) -> Result<Option<u64>> {
        let period = self.servers.reply_time();
        self.take_turn()?;
        let mut next_check = Instant::now() + period;
        let mut owes_reply = false;
        while !(self.patience.cancelled)() {
            match self.receive(TICK.min(period)) {
                // Only the latest turn counts: were it still on its way when we released, it would
                // take the lock again.
                Some((turn, reply)) if turn == self.turn => match reply {
                    Ok(None) if !self.patience.is_over() => self.take_turn()?,
                    reply => return reply,
                },
                Some((turn, Ok(_))) if turn + 1 == self.turn => owes_reply = false,
                Some(_) => {}
                None if Instant::now() < next_check => {}
                None if owes_reply => return Err(Error::silence("the server")),
                None => {
                    // After the end, the latest turn is itself due to be answered.
                    if !self.patience.is_over() {
                        self.take_turn()?;
                    }
                    (next_check, owes_reply) = (Instant::now() + period, true);
                }
            }
        }
        Ok(None)
    }

    fn take_turn(&mut self) -> Result<()> {
        // Long enough to keep our place through a hiccup; a frozen process loses it in the end.
        let wait = self.patience.left().min(FAILOVER_TIME + self.servers.timeout);
        let deadline = Instant::now() + wait + self.servers.timeout;
        let (servers, claim) = (self.servers.clone(), self.claim.clone());
        let (turn, sender) = (self.turn + 1, self.sender.clone());
        renewal::spawn(move || {
            let _ = sender.send((turn, claim.acquire(&servers, Some(wait), deadline)));
        })?;
        self.turn = turn;
        self.unanswered += 1;
        Ok(())
    }

    fn receive(&mut self, limit: Duration) -> Option<Reply> {
        self.replies.recv_timeout(limit).ok().inspect(|_| self.unanswered -= 1)
    }

    /// Leaves the queue first and releases second, so that no grant can slip between the two.
    fn withdraw(&mut self) {
        // A server that is out of reach for the CANCEL may recover and grant.
        self.claim.spend();
        let deadline = Instant::now() + self.servers.reply_time();
        // A turn that is still on its way may reach the server after the CANCEL.
        while self.turn > 0 && self.claim.cancel(self.servers) && Instant::now() < deadline {
            while self.unanswered > 0 && self.receive(TICK).is_some() {}
            if self.unanswered == 0 {
                break;
            }
        }
        self.claim.undo(self.servers);
    }
}
