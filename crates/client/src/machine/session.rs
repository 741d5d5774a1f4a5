//! One acquisition, from its first command until nothing of it can be left on a server.

use super::claim::Claim;
use super::context::{Context, Id};
use super::election::Election;
use super::hold::Hold;
use super::link::Link;
use super::nesting::Nesting;
use super::release::Release;
use super::teardown::Teardown;
use super::terms::Terms;
use super::time_limit::TimeLimit;
use super::waiter::Waiter;
use crate::error::{Error, Result};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a caller whose time is up still waits for its traces to be removed.
const LEAST_CLEANUP_TIME: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Grant {
    pub claim: Arc<Claim>,
    pub token: Option<u64>,
}

/// How a call ended. Only an acquisition that succeeded has a grant.
pub(crate) type Outcome = Result<Option<Grant>>;

enum Stage {
    Waiting(Waiter),
    /// Before a round of an election, which starts at this moment.
    Pausing(Election, Instant),
    Voting(Election, Hold),
    Holding(Hold, Option<Box<Nesting>>),
    Releasing(Release, Sequel),
    Over,
}

/// What follows a release.
enum Sequel {
    Report(Outcome),
    /// The caller is told how the release itself went.
    ReportRelease,
    NextRound(Election, Duration),
}

pub(super) struct Session {
    terms: Arc<Terms>,
    stage: Stage,
    /// Teardowns that no caller waits for.
    background: Vec<Teardown>,
    /// For the caller to collect.
    pub outcome: Option<Outcome>,
    /// There is no caller any more.
    pub is_abandoned: bool,
    pub timer: Option<Instant>,
}

impl Session {
    pub fn acquire(cx: &mut Context, terms: Arc<Terms>, wait: Duration) -> Self {
        let wait = if terms.can_fit() { wait } else { Duration::ZERO };
        let limit = TimeLimit::new(cx.now, wait, cx.timeout());
        if cx.peers.len() > 1 {
            return Self::new(terms, Stage::Pausing(Election::new(limit), cx.now));
        }
        let link = Link::new(cx, 0, Claim::new(terms.clone(), cx.owner(cx.session)));
        Self::new(terms, Stage::Waiting(Waiter::new(cx, link, limit)))
    }

    pub fn resume(cx: &mut Context, terms: Arc<Terms>, owner: String, token: u64) -> Self {
        let limit = TimeLimit::new(cx.now, Duration::ZERO, cx.timeout());
        let link = Link::new(cx, 0, Claim::new(terms.clone(), owner));
        Self::new(terms, Stage::Waiting(Waiter::new(cx, link, limit).resuming(token)))
    }

    fn new(terms: Arc<Terms>, stage: Stage) -> Self {
        let background = Vec::new();
        Self { terms, stage, background, outcome: None, is_abandoned: false, timer: None }
    }

    pub fn hold(&mut self) -> Option<&mut Hold> {
        match &mut self.stage {
            Stage::Holding(hold, _) => Some(hold),
            _ => None,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Over) && self.background.is_empty() && self.outcome.is_none()
    }

    pub fn link(&mut self, id: Id) -> Option<&mut Link> {
        let is_it = |link: &&mut Link| link.id == id;
        let current = match &mut self.stage {
            Stage::Waiting(waiter) => Some(&mut waiter.link).filter(is_it),
            Stage::Holding(_, Some(nesting)) if nesting.link.id == id => Some(&mut nesting.link),
            Stage::Voting(_, hold) | Stage::Holding(hold, _) => {
                hold.votes.iter_mut().map(|vote| &mut vote.link).find(is_it)
            }
            Stage::Releasing(release, _) => links(&mut release.teardowns).find(is_it),
            Stage::Pausing(..) | Stage::Over => None,
        };
        current.or_else(|| links(&mut self.background).find(is_it))
    }

    /// Takes the token of a `granted` message, or else a reason for a waiter to ask again.
    pub fn notify(&mut self, token: Option<u64>) {
        let teardowns = match &mut self.stage {
            Stage::Waiting(waiter) => return waiter.notify(token),
            Stage::Releasing(release, _) => &mut release.teardowns,
            _ => &mut self.background,
        };
        links(teardowns).for_each(|link| link.is_dirty |= token.is_some());
    }

    pub fn nest(&mut self, cx: &mut Context, from: u32, to: u32) {
        let Stage::Holding(hold, nesting) = &mut self.stage else { return };
        let validity = hold.valid_until(cx.now);
        *nesting = Nesting::new(cx, hold, from, to).filter(|_| validity.is_ok()).map(Box::new);
        if nesting.is_none() {
            self.outcome = Some(validity.map(|_| None));
        }
    }

    /// Releases the hold, or gives up the attempt to get one.
    pub fn end(&mut self, cx: &mut Context) {
        self.outcome = None;
        let no_grant = Sequel::Report(Ok(None));
        self.stage = match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Waiting(waiter) => leave_queue(cx, waiter, Ok(None)),
            Stage::Voting(_, hold) => Stage::Releasing(Release::of_hold(cx, hold), no_grant),
            Stage::Holding(mut hold, _) => {
                let loss = hold.valid_until(cx.now).err();
                let sequel = loss.map_or(Sequel::ReportRelease, |loss| Sequel::Report(Err(loss)));
                Stage::Releasing(Release::of_hold(cx, hold), sequel)
            }
            Stage::Releasing(release, Sequel::NextRound(..)) => Stage::Releasing(release, no_grant),
            releasing @ Stage::Releasing(..) => releasing,
            Stage::Pausing(..) | Stage::Over => self.report(Ok(None), Stage::Over),
        };
    }

    pub fn advance(&mut self, cx: &mut Context) {
        let mut flow = Continue(std::mem::replace(&mut self.stage, Stage::Over));
        self.stage = loop {
            match flow {
                Continue(stage) => flow = self.step(cx, stage),
                Break(stage) => break stage,
            }
        };
        self.background.retain_mut(|teardown| teardown.advance(cx));
        if self.is_abandoned {
            self.outcome = None;
        }
    }

    /// Breaks with a stage that has to wait, or continues with a new one.
    fn step(&mut self, cx: &mut Context, stage: Stage) -> ControlFlow<Stage, Stage> {
        Continue(match stage {
            Stage::Waiting(mut waiter) => match waiter.advance(cx) {
                Continue(()) => return Break(Stage::Waiting(waiter)),
                Break(Ok(Some(lease))) => {
                    cx.peers[0].parked.remove(&cx.session);
                    self.grant(Hold::granted(cx, waiter.link, lease))
                }
                Break(result) => leave_queue(cx, waiter, result.map(|_| None)),
            },
            Stage::Pausing(election, until) if cx.has_come(until) => {
                // A new owner each round, so that a late undo cannot hit a later win.
                let id = cx.new_id();
                let claim = Claim::new(self.terms.clone(), cx.owner(id));
                Stage::Voting(election, Hold::voting(cx, claim))
            }
            Stage::Voting(mut election, mut hold) => {
                hold.advance(cx);
                if hold.win(cx.now) {
                    self.grant(hold)
                } else if election.is_round_over(cx, &hold) {
                    concede(cx, election, hold)
                } else {
                    return Break(Stage::Voting(election, hold));
                }
            }
            Stage::Holding(mut hold, mut nesting) => {
                if let Some(result) = nesting.as_mut().and_then(|it| it.advance(cx, &mut hold)) {
                    (self.outcome, nesting) = (Some(result.map(|()| None)), None);
                }
                hold.advance(cx);
                return Break(Stage::Holding(hold, nesting));
            }
            Stage::Releasing(mut release, sequel) => {
                if !release.advance(cx) {
                    return Break(Stage::Releasing(release, sequel));
                }
                let next = match sequel {
                    Sequel::Report(outcome) => self.report(outcome, Stage::Over),
                    Sequel::ReportRelease => {
                        self.report(release.result(cx).map(|()| None), Stage::Over)
                    }
                    Sequel::NextRound(election, pause) => Stage::Pausing(election, cx.now + pause),
                };
                release.teardowns.retain_mut(|teardown| teardown.advance(cx));
                self.background.append(&mut release.teardowns);
                next
            }
            Stage::Pausing(..) | Stage::Over => return Break(stage),
        })
    }

    fn grant(&mut self, hold: Hold) -> Stage {
        let grant = Grant { claim: hold.claim.clone(), token: hold.token };
        self.report(Ok(Some(grant)), Stage::Holding(hold, None))
    }

    fn report(&mut self, outcome: Outcome, next: Stage) -> Stage {
        self.outcome = Some(outcome);
        next
    }
}

fn links(teardowns: &mut [Teardown]) -> impl Iterator<Item = &mut Link> {
    teardowns.iter_mut().map(|teardown| &mut teardown.link)
}

fn leave_queue(cx: &mut Context, waiter: Waiter, outcome: Outcome) -> Stage {
    cx.peers[0].parked.remove(&cx.session);
    let is_unreachable = outcome.as_ref().is_err_and(Error::spoils_connection);
    let limit = if is_unreachable { Duration::ZERO } else { waiter.limit.to_deadline(cx.now) };
    let release = Release::of_wait(cx, waiter.link).within(cx, limit.max(LEAST_CLEANUP_TIME));
    Stage::Releasing(release, Sequel::Report(outcome))
}

/// Gives back the votes of a round that was lost.
fn concede(cx: &mut Context, mut election: Election, round: Hold) -> Stage {
    let limit = election.limit.to_deadline(cx.now).max(LEAST_CLEANUP_TIME);
    let sequel = match election.after_defeat(cx, &round) {
        Ok(Some(pause)) => Sequel::NextRound(election, pause),
        result => Sequel::Report(result.map(|_| None)),
    };
    Stage::Releasing(Release::of_hold(cx, round).within(cx, limit), sequel)
}
