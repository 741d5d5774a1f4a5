//! The auditor. It knows what clients were told and which faults happened, and nothing of a server.

use crate::agenda::{MS, Micros, SECOND};
use crate::clients::{HOLDERS, is_reader, key_of};
use crate::pause::{GRACE, Pause};
use crate::server::KEYS;
use crate::setup::LONGEST_ORDINARY;
use dlock_core::Token;

const ORDINARY: Micros = LONGEST_ORDINARY as Micros * MS;
/// An old primary stops within the last third of the grace, so a hold that outlasts that is no
/// longer in doubt.
const DOUBT: Micros = 15 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoHolders,
    FallingToken,
    /// A server denies a hold that it should have kept.
    LostHold,
    LongPause,
    RevokedHoldGoesOn,
}

/// A reply from which a client works out how long it holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Told {
    pub token: Token,
    /// When the server decided. A client counts from its own sending, which may be that late.
    pub since: Micros,
    pub until: Micros,
    /// `MINHOLD`.
    pub minimum_until: Micros,
}

impl Told {
    pub fn is_long(&self) -> bool {
        self.until.max(self.minimum_until) - self.since > ORDINARY
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Belief {
    until: Micros,
    minimum_until: Micros,
    /// The same, counting only long leases.
    long_until: Micros,
    /// Until when the leader must know of the hold.
    kept_until: Micros,
}

#[derive(Default)]
pub struct Audit {
    beliefs: [Belief; HOLDERS],
    /// The highest token that each holder has been told of.
    tokens: [Token; HOLDERS],
    /// For each key, the highest token that was revoked, and when the lock was said to be free.
    revocations: [(Token, Micros); KEYS.len()],
    pub pause: Pause,
    pub promises: u64,
    /// A replica has had late records, or a wrong clock that looks the same. More holds are in doubt.
    pub has_seen_lag: bool,
    pub violation: Option<(Violation, String)>,
}

impl Audit {
    pub fn fail(&mut self, violation: Violation, detail: String) {
        self.violation.get_or_insert((violation, detail));
    }

    pub fn told(&mut self, holder: usize, told: Told, by_leader: bool, now: Micros) {
        if told.until.max(told.minimum_until) <= now {
            return;
        }
        self.promises += 1;
        let (revoked, free_at) = self.revocations[key_of(holder)];
        if told.token <= revoked && free_at < told.until {
            self.fail(
                Violation::RevokedHoldGoesOn,
                format!("{holder} has {told:?}, past {free_at}"),
            );
        }
        let rivals = (key_of(holder)..HOLDERS).step_by(KEYS.len());
        for rival in rivals.filter(|&it| it != holder && !(is_reader(it) && is_reader(holder))) {
            let (belief, token) = (self.beliefs[rival], self.tokens[rival]);
            // A minimum time keeps others from being granted, and is no right to act.
            if now < belief.until.max(belief.minimum_until) && now < told.until {
                self.fail(
                    Violation::TwoHolders,
                    format!("{holder} has {told:?}, and {rival} {belief:?}"),
                );
            } else if told.token <= token {
                self.fail(Violation::FallingToken, format!("{holder} has {told:?}, after {token}"));
            }
        }
        if told.token < self.tokens[holder] {
            let token = self.tokens[holder];
            self.fail(
                Violation::FallingToken,
                format!("{holder} has {told:?}, after its own {token}"),
            );
        }
        let belief = &mut self.beliefs[holder];
        self.tokens[holder] = told.token;
        belief.until = belief.until.max(told.until);
        belief.minimum_until = belief.minimum_until.max(told.minimum_until);
        if told.until - told.since > ORDINARY {
            belief.long_until = belief.long_until.max(told.until);
        }
        belief.kept_until =
            belief.kept_until.max(belief.long_until).max(told.until * Micros::from(by_leader));
    }

    pub fn revoked(&mut self, key: usize, highest: Token, free_at: Micros) {
        let old = self.revocations[key];
        self.revocations[key] = (old.0.max(highest), old.1.max(free_at));
    }

    /// From the moment that the release is sent.
    pub fn released(&mut self, holder: usize) {
        let minimum_until = self.beliefs[holder].minimum_until;
        self.beliefs[holder] = Belief { minimum_until, ..Belief::default() };
    }

    /// The holder has asked anew, so its hold may have a token that it does not know.
    pub fn resent(&mut self, holder: usize) {
        (self.beliefs[holder].long_until, self.beliefs[holder].kept_until) = (0, 0);
    }

    /// A fault after which ordinary leases may be waited out instead of kept. What is left of a
    /// long lease may be ordinary by now.
    pub fn may_lose_holds(&mut self, now: Micros) {
        for belief in &mut self.beliefs {
            belief.long_until *= Micros::from(belief.long_until > now + ORDINARY);
            belief.kept_until = belief.long_until;
        }
    }

    /// The leader says that the hold is gone, or with `is_doubt` that it may be.
    pub fn denied(&mut self, holder: usize, is_doubt: bool, now: Micros) {
        let belief = self.beliefs[holder];
        // The time left is told in whole milliseconds.
        let doubt = if self.has_seen_lag { GRACE } else { DOUBT };
        if now + if is_doubt { doubt } else { MS } < belief.kept_until {
            self.fail(Violation::LostHold, format!("{holder} is denied {belief:?}"));
        }
    }
}
