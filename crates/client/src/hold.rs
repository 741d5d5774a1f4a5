//! What is known of one hold on each of its servers, and so how long it can be relied on.

use crate::command::Claim;
use crate::{Client, Error, ErrorKind, Result, locked};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long to wait for the last servers, when their answers are unlikely to matter.
const LINGER: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(50);

/// Where a hold stands on one server.
#[derive(Clone)]
pub(crate) enum Part {
    Asked,
    /// Not granted so far: it is busy, or else this went wrong.
    Missing(Option<Error>),
    Held {
        token: u64,
        /// When the last command that succeeded was sent.
        sent: Instant,
        until: Instant,
    },
    Lost(Error),
}

impl Part {
    /// `left` is what the server promised in reply to a command that was `sent` then.
    pub fn held(token: u64, sent: Instant, left: Duration) -> Self {
        // Allows for clocks that run 1% apart, and for the server's rounding.
        let drift = left / 100 + Duration::from_millis(2);
        Self::Held { token, sent, until: sent + left.saturating_sub(drift) }
    }

    pub fn is_valid(&self) -> bool {
        self.until().is_some_and(|until| until > Instant::now())
    }

    fn until(&self) -> Option<Instant> {
        match self {
            Self::Held { until, .. } => Some(*until),
            _ => None,
        }
    }
}

#[derive(Clone)]
enum Phase {
    Voting,
    Holding,
    /// Final, whatever the servers say later: the holder may already have been told.
    Lost(Error),
}

struct State {
    parts: Vec<Part>,
    phase: Phase,
    /// Why renewals are not extending the hold, if they are not.
    obstacle: Option<Error>,
    is_ending: bool,
    /// How each server's release went, in the order in which they finished.
    releases: Vec<Option<Result<()>>>,
}

pub(crate) struct Hold {
    pub client: Client,
    pub claim: Arc<Claim>,
    /// The fencing token, if there is just one server.
    pub token: Option<u64>,
    /// The servers enforce the cap each from its own grant, which may come late. This is for the
    /// hold as a whole.
    cap: Option<Instant>,
    state: Mutex<State>,
    changed: Condvar,
}

impl Hold {
    pub fn new(client: Client, claim: Arc<Claim>, parts: Vec<Part>) -> Self {
        let cap = claim.terms.max_hold.and_then(|cap| Part::held(0, Instant::now(), cap).until());
        let (phase, token) = match parts[..] {
            [Part::Held { token, .. }] => (Phase::Holding, Some(token)),
            _ => (Phase::Voting, None),
        };
        let state = State { parts, phase, obstacle: None, is_ending: false, releases: Vec::new() };
        Self { client, claim, token, cap, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn timeout(&self) -> Duration {
        self.client.servers.iter().map(|servers| servers.timeout).max().unwrap_or_default()
    }

    pub fn part(&self, index: usize) -> Part {
        self.state().parts[index].clone()
    }

    /// Until when the hold can be relied on.
    pub fn valid_until(&self) -> Result<Instant> {
        self.verdict(&self.state())
    }

    /// Why the hold will end at [`Self::valid_until`], if nothing changes.
    #[cfg(feature = "cli")]
    pub fn prognosis(&self) -> Error {
        self.cause_of_loss(&self.state())
    }

    pub fn set_part(&self, index: usize, part: Part) {
        self.change(|state| state.parts[index] = part);
    }

    pub fn set_obstacle(&self, obstacle: Option<Error>) {
        self.change(|state| state.obstacle = obstacle);
    }

    /// Records that a server is done with: `None` if there was nothing to release on it.
    pub fn finish(&self, release: Option<Result<()>>) {
        self.change(|state| state.releases.push(release));
    }

    /// Sleeps until `wake`, and returns whether there is still a hold to keep. Once it is lost,
    /// sleeps until it is ended: what is left of it protects a holder that is still stopping.
    pub fn rest_until(&self, wake: Instant) -> bool {
        let mut state = self.state();
        while !state.is_ending {
            state = match state.phase {
                Phase::Lost(_) => self.wait(state, Duration::MAX),
                _ if Instant::now() >= wake => return true,
                _ => self.wait(state, wake - Instant::now()),
            };
        }
        false
    }

    pub fn wait_for_loss(&self, limit: Duration) -> Option<Error> {
        let start = Instant::now();
        let mut state = self.state();
        loop {
            let until = match self.verdict(&state) {
                Ok(until) => until,
                Err(error) => return Some(error),
            };
            let left = limit.checked_sub(start.elapsed())?;
            state = self.wait(state, left.min(until - Instant::now()));
        }
    }

    /// Waits until a quorum has granted the lock, or the result is known to be otherwise.
    pub fn await_votes(&self, cancelled: &dyn Fn() -> bool) -> bool {
        let mut contested = None;
        let mut state = self.state();
        loop {
            if self.quorum_until(&state).is_some_and(|until| until > Instant::now()) {
                state.phase = Phase::Holding;
                return true;
            }
            let count = |test: fn(&Part) -> bool| state.parts.iter().filter(|p| test(p)).count();
            let open = count(|part| matches!(part, Part::Asked));
            let busy = count(|part| matches!(part, Part::Missing(None)));
            // Rivals that split the live servers must not all sit waiting for a silent one.
            if busy > 0 {
                contested.get_or_insert_with(Instant::now);
            }
            let is_stalled = contested.is_some_and(|since| since.elapsed() > LINGER);
            let is_hopeless = state.parts.len() - busy < self.client.needed;
            if open == 0 || is_hopeless || is_stalled || cancelled() {
                return false;
            }
            state = self.wait(state, TICK);
        }
    }

    pub fn had_votes(&self) -> bool {
        self.state().parts.iter().any(|part| part.until().is_some())
    }

    /// What went wrong on the servers that neither granted the lock in time nor were busy.
    pub fn failures(&self) -> Vec<Error> {
        let failure = |part: &Part| match part {
            Part::Missing(error) => error.clone(),
            Part::Held { .. } if !part.is_valid() => Some(Error::silence("a server")),
            _ => None,
        };
        self.state().parts.iter().filter_map(failure).collect()
    }

    /// Releases everywhere. `Ok` means that the hold lasted until now and is now free.
    pub fn end(&self) -> Result<()> {
        let start = Instant::now();
        let mut state = self.state();
        let verdict = self.verdict(&state);
        state.is_ending = true;
        self.changed.notify_all();
        let held = state.parts.iter().filter(|part| part.is_valid()).count();
        // Past the end of the lease there is nothing to gain.
        let last_end = state.parts.iter().filter_map(Part::until).max().unwrap_or(start);
        let deadline = last_end.min(start + self.timeout()).max(start + LINGER);
        let released = |state: &State| state.releases.iter().flatten().flatten().count();
        while state.releases.len() < state.parts.len() {
            let is_settled = released(&state) >= held.min(self.client.needed);
            let limit = if is_settled { start + LINGER } else { deadline };
            let Some(left) = limit.checked_duration_since(Instant::now()) else { break };
            state = self.wait(state, left);
        }
        verdict?;
        if released(&state) >= self.client.needed {
            return Ok(());
        }
        let errors = state.releases.iter().flatten().filter_map(|result| result.clone().err());
        let (denials, others): (Vec<_>, Vec<_>) = errors.partition(Error::ends_hold);
        Err(match denials.first() {
            Some(denial) if held.saturating_sub(denials.len()) < self.client.needed => lost(denial),
            _ => others.into_iter().next().unwrap_or_else(|| Error::silence("the server")),
        })
    }

    fn verdict(&self, state: &State) -> Result<Instant> {
        match &state.phase {
            Phase::Lost(error) => Err(error.clone()),
            _ => self.quorum_until(state).ok_or_else(|| self.cause_of_loss(state)),
        }
    }

    /// The moment after which too few servers are known to hold.
    fn quorum_until(&self, state: &State) -> Option<Instant> {
        let mut ends: Vec<_> = state.parts.iter().filter_map(Part::until).collect();
        ends.sort_unstable();
        let end = *ends.iter().nth_back(self.client.needed - 1)?;
        Some(self.cap.map_or(end, |cap| cap.min(end)))
    }

    fn cause_of_loss(&self, state: &State) -> Error {
        let denial = state.parts.iter().find_map(|part| match part {
            Part::Lost(error) => Some(error),
            _ => None,
        });
        let unconfirmed = |cause: &Error| {
            Error::new(ErrorKind::Unconfirmed, format!("the lock cannot be confirmed: {cause}"))
        };
        match (self.quorum_until(state), denial, &state.obstacle) {
            (None, Some(denial), _) => lost(denial),
            (Some(until), ..) if Some(until) == self.cap => capped(),
            (.., Some(obstacle)) if obstacle.kind() == ErrorKind::Lost => obstacle.clone(),
            (.., Some(obstacle)) => unconfirmed(obstacle),
            _ => unconfirmed(&Error::new(ErrorKind::Unavailable, "no renewal came in time")),
        }
    }

    /// Every look at the state, and every change to it, first notes a lapse. So a renewal that is
    /// answered too late cannot cover one up.
    fn note_lapse<'a>(&self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        if matches!(state.phase, Phase::Holding)
            && self.quorum_until(&state).is_none_or(|until| until <= Instant::now())
        {
            state.phase = Phase::Lost(self.cause_of_loss(&state));
        }
        state
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.note_lapse(locked(&self.state))
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>, limit: Duration) -> MutexGuard<'a, State> {
        let woken = self.changed.wait_timeout(state, limit);
        self.note_lapse(woken.unwrap_or_else(PoisonError::into_inner).0)
    }
}

fn lost(denial: &Error) -> Error {
    Error::new(ErrorKind::Lost, format!("the lock is lost: {denial}"))
}

pub(crate) fn capped() -> Error {
    Error::new(ErrorKind::Lost, "the lock is lost: it has reached its maximum hold")
}
