//! One claim on every server, and the hold that they make together.

use crate::error::{Error, ErrorKind, Result};
use crate::lock::Lock;
use crate::machine::{Claim, Engine, Lease, Standing, TimeLimit, YEAR, less_drift};
use crate::runtime::{Sender::Background, Ticket, watch, watch_until};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long to wait for the last servers, when their answers are unlikely to matter.
const LINGER: Duration = Duration::from_millis(500);

pub(crate) struct Votes {
    pub claim: Arc<Claim>,
    pub tickets: Vec<Ticket>,
    needed: usize,
    /// From when on the votes must leave no gap.
    since: Instant,
    /// The servers enforce the cap each from its own grant, which may come late.
    cap: Option<Instant>,
}

impl Votes {
    /// Has every server tried once, within the election's `limit`.
    pub(super) fn ask(Lock { handle, terms }: &Lock, limit: TimeLimit) -> Result<Self> {
        let (claim, now) = (handle.new_claim(terms), Instant::now());
        let start = |server: usize| {
            let deadline =
                limit.deadline.into_iter().fold(now + handle.servers[server].timeout, Instant::min);
            let one_try = TimeLimit { end: Some(now), deadline: Some(deadline) };
            handle.start((server, Background), &claim, one_try, None)
        };
        let tickets = (0..handle.servers.len()).map(start).collect::<Result<_>>()?;
        let cap = terms.max_hold.map(|cap| now + less_drift(cap));
        Ok(Self { claim, tickets, needed: handle.needed, since: now, cap })
    }

    /// Starts the hold, if enough servers have granted it.
    pub(super) fn win(&mut self) -> bool {
        self.since = Instant::now();
        if self.weakest().is_none_or(|(end, _)| end <= Instant::now()) {
            return false;
        }
        // A bare majority would not survive a failure. To queue is safe now, as nobody waits for it.
        let limit = TimeLimit::new(self.since, YEAR, Duration::ZERO);
        for ticket in &self.tickets {
            ticket.tell(Background, |engine, now, id| {
                engine.ask_until(now, id, limit);
                self.cap.inspect(|&cap| engine.remind(now, id, cap));
            });
        }
        true
    }

    /// The first moment at which too few servers are known to hold, and the vote that ends then.
    /// A vote that came later does not fill that gap, so a loss is final.
    fn weakest(&self) -> Option<(Instant, &Ticket)> {
        let leases: Vec<_> = self.tickets.iter().filter_map(|it| Some((lease(it)?, it))).collect();
        let is_covered = |moment: Instant| {
            let covers = |(lease, _): &&(Lease, _)| (lease.since..lease.until).contains(&moment);
            leases.iter().filter(covers).count() >= self.needed
        };
        let ends = leases.iter().map(|&(lease, ticket)| (lease.until, ticket));
        let gaps = ends.filter(|&(end, _)| end >= self.since && !is_covered(end));
        gaps.min_by_key(|&(end, _)| end).filter(|_| is_covered(self.since))
    }

    pub fn valid_until(&self) -> Result<Instant> {
        // The clock is read first, or a pause here would make the votes look older than they are.
        let now = Instant::now();
        let end = self.weakest().map(|(end, _)| self.cap.map_or(end, |cap| cap.min(end)));
        end.filter(|&end| end > now).ok_or_else(|| {
            let loss = self.prognosis();
            // The votes that are left must not keep others out.
            let lose = |engine: &mut Engine, now, id| engine.lose(now, id, loss.clone());
            self.tickets.iter().for_each(|ticket| ticket.tell(Background, lose));
            loss
        })
    }

    pub fn prognosis(&self) -> Error {
        match self.weakest() {
            Some((end, _)) if self.cap.is_some_and(|cap| cap <= end) => Error::capped(),
            weakest => weakest.map_or(&self.tickets[0], |(_, ticket)| ticket).prognosis(),
        }
    }

    pub async fn downgrade(&self) -> Result<()> {
        self.valid_until()?;
        self.on_all(Engine::downgrade).await
    }

    pub async fn release(&self) -> Result<()> {
        let validity = self.valid_until();
        validity.and(self.on_all(Engine::leave).await)
    }

    /// Ends a round that was lost.
    pub(super) async fn give_back(&self, deadline: Option<Instant>) {
        self.tickets.iter().for_each(|ticket| ticket.tell(Background, Engine::leave));
        self.linger(deadline).await;
    }

    /// Starts something on every server. It is a success if enough of those that hold say so.
    async fn on_all(&self, start: fn(&mut Engine, Instant, u64)) -> Result<()> {
        let holders: Vec<_> = self.tickets.iter().filter(|it| lease(it).is_some()).collect();
        self.tickets.iter().for_each(|ticket| ticket.tell(Background, start));
        let verdict = || {
            let reports: Vec<_> = holders.iter().filter_map(|ticket| ticket.report()).collect();
            let (answered, errors) = (reports.len(), reports.into_iter().filter_map(Result::err));
            let (losses, others): (Vec<_>, Vec<_>) = errors
                .partition(|it| matches!(it.kind(), ErrorKind::Lost | ErrorKind::Unconfirmed));
            if answered - losses.len() - others.len() >= self.needed {
                return Some(Ok(()));
            }
            let causes = if holders.len() - losses.len() < self.needed { losses } else { others };
            let cause = || causes.into_iter().next().unwrap_or_else(|| self.prognosis());
            (answered == holders.len()).then(|| Err(cause()))
        };
        let result = watch(&self.tickets, verdict).await;
        self.linger(None).await;
        result
    }

    async fn linger(&self, deadline: Option<Instant>) {
        let limit = deadline.into_iter().fold(Instant::now() + LINGER, Instant::min);
        watch_until(&self.tickets, limit, || self.tickets.iter().all(|it| it.report().is_some()))
            .await;
    }
}

fn lease(ticket: &Ticket) -> Option<Lease> {
    match ticket.standing() {
        Standing::Held(lease) | Standing::Lost(lease) => Some(lease),
        _ => None,
    }
}
