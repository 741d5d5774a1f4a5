//! The Sentinels that watch this server, as their hello messages show them.
//!
//! A failover raises the config epoch. So a hello names this server if its epoch is no higher than
//! one that was heard while every member still followed.

use crate::{Millis, Time};
use std::collections::BTreeMap;

/// Hellos come every 2 s. Those that follow a longer gap may have been held up on their way.
const LONGEST_GAP: Millis = 4_500;
/// A Sentinel counts again this long after such a gap, or after the start of an election.
const SETTLING: Millis = 4_000;
const FORGOTTEN_AFTER: Millis = 60_000;
const MOST_SENTINELS: usize = 256;

struct Sentinel {
    heard_at: Time,
    steady_since: Time,
    current_epoch: u64,
    /// The config epoch in its hellos, and since when.
    epoch: (u64, Time),
    /// The config epoch in which it is known to have named this server.
    own_epoch: u64,
}

pub struct Sentinels {
    /// By run id and the name of the group.
    known: BTreeMap<Box<[u8]>, Sentinel>,
    /// How many there are said to be, and since when. Some may not have been heard yet.
    expected: (u32, Time),
    /// How many connections listen for hellos.
    watchers: u32,
    /// The highest config epoch in which this server is known to be named.
    pub epoch: u64,
    /// Until then, some Sentinels may not have heard that this server was promoted.
    new_until: Time,
    /// The next epoch in that time is taken for the one that has promoted it.
    awaits_epoch: bool,
}

impl Default for Sentinels {
    fn default() -> Self {
        let (known, expected) = (BTreeMap::new(), (0, Time::AT_ONCE));
        Self {
            known,
            expected,
            watchers: 0,
            epoch: 0,
            new_until: Time::AT_ONCE,
            awaits_epoch: false,
        }
    }
}

impl Sentinels {
    pub fn count(&self) -> u32 {
        self.expected.0.max(self.known.len() as u32)
    }

    pub fn is_watched(&self) -> bool {
        self.watchers > 0
    }

    /// Says whether there are more than before.
    pub fn watched_by(&mut self, watchers: u32, now: Time) -> bool {
        let are_more = std::mem::replace(&mut self.watchers, watchers).max(self.count()) < watchers;
        if are_more {
            self.expected = (watchers, now);
        }
        are_more
    }

    /// Starts again from what a predecessor knew.
    pub fn inherit(&mut self, count: u32, epoch: u64, is_promotion: bool, now: Time) {
        const FIRST_HELLOS: Millis = 10_000;
        self.known.clear();
        (self.expected, self.epoch) = ((count.max(self.watchers), now), epoch);
        self.new_until = if is_promotion { now.plus_ms(FIRST_HELLOS) } else { Time::AT_ONCE };
        self.awaits_epoch = is_promotion;
    }

    /// The fields are: its address and port, its run id, the current epoch, the group's name, the
    /// primary's address and port, and the config epoch.
    pub fn hello(&mut self, text: &[u8], at: Time) -> Option<()> {
        let fields: Vec<_> = text.splitn(9, |&byte| byte == b',').collect();
        let [_, _, run_id, current_epoch, group, _, _, epoch] = fields[..] else { return None };
        let number = |digits| std::str::from_utf8(digits).ok()?.parse::<u64>().ok();
        let (current_epoch, epoch) = (number(current_epoch)?, number(epoch)?);
        let id: Box<[u8]> = [run_id, group].concat().into();
        (self.known.len() < MOST_SENTINELS || self.known.contains_key(&id)).then_some(())?;
        if self.awaits_epoch && at < self.new_until && self.epoch < epoch {
            (self.epoch, self.awaits_epoch) = (epoch, false);
            self.known.values_mut().for_each(|sentinel| sentinel.own_epoch = epoch);
        }
        let own_epoch = self.epoch;
        let sentinel = self.known.entry(id).or_insert(Sentinel {
            heard_at: at,
            steady_since: at,
            current_epoch,
            epoch: (epoch, at),
            own_epoch,
        });
        if sentinel.heard_at.plus_ms(LONGEST_GAP) < at || sentinel.current_epoch != current_epoch {
            sentinel.steady_since = at;
        }
        if sentinel.epoch.0 != epoch {
            sentinel.epoch = (epoch, at);
        }
        (sentinel.heard_at, sentinel.current_epoch) = (at, current_epoch);
        Some(())
    }

    /// No member had been promoted by this time.
    pub fn learn_epoch(&mut self, followed_at: Time) {
        for sentinel in self.known.values_mut().filter(|it| it.epoch.1 <= followed_at) {
            let is_behind =
                sentinel.heard_at < self.new_until && sentinel.epoch.0 < sentinel.own_epoch;
            if !is_behind {
                sentinel.own_epoch = sentinel.epoch.0;
            }
        }
        self.epoch = self.known.values().map(|it| it.own_epoch).max().unwrap_or(self.epoch);
    }

    /// When half of them last named this server. That leaves too few to elect a leader.
    pub fn vouched_at(&self) -> Option<Time> {
        let vouches = |it: &&Sentinel| {
            it.epoch.0 <= it.own_epoch && it.steady_since.plus_ms(SETTLING) <= it.heard_at
        };
        let mut times: Vec<_> = self.known.values().filter(vouches).map(|it| it.heard_at).collect();
        times.sort_unstable();
        times.into_iter().nth_back((self.count() as usize).div_ceil(2).checked_sub(1)?)
    }

    pub fn are_all_silent(&self, now: Time) -> bool {
        let mut heard = self.known.values().map(|it| it.heard_at).chain([self.expected.1]);
        self.count() > 0 && heard.all(|at| at.plus_ms(FORGOTTEN_AFTER) <= now)
    }

    /// Forgets those that were silent for long before `now`.
    pub fn forget_silent(&mut self, now: Time) {
        self.known.retain(|_, sentinel| now < sentinel.heard_at.plus_ms(FORGOTTEN_AFTER));
        if self.expected.1.plus_ms(FORGOTTEN_AFTER) <= now {
            self.expected.0 = 0;
        }
    }

    pub fn forget_all(&mut self) {
        self.known.clear();
        self.expected.0 = 0;
    }
}
