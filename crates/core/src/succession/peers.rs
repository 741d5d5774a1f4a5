//! What a node knows of the other nodes of its cluster.

use super::Testament;
use crate::name::ByName;
use crate::{Name, Time, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

pub type NodeId = [u8; 40];
pub type SlotRange = RangeInclusive<u16>;

const SLOTS: usize = 16_384;

/// As the cluster specification defines it.
pub fn slot_of(key: &[u8]) -> u16 {
    let tag = || {
        let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
    };
    crc16::State::<crc16::XMODEM>::calculate(tag().unwrap_or(key)) % SLOTS as u16
}

/// What another primary is waiting out. It holds for its slots wherever they go, so no node has to
/// notice that a slot has moved.
struct Closure {
    /// Every slot that it has owned in this time.
    slots: Vec<bool>,
    grace_ends_at: Time,
    doubtful_before: Time,
    withheld: ByName<Time>,
    ends_at: Time,
}

pub struct Peers {
    pub is_cluster: bool,
    closures: BTreeMap<NodeId, Closure>,
    /// How many primaries own slots, and when this one last asked them.
    pub asked: Option<(usize, Time)>,
    /// The time of the latest question to which each has said yes.
    pub vouches: BTreeMap<NodeId, Time>,
    /// Until then, a hold that this node has sent or taken may be on no replica.
    pub own_moves_until: Time,
    /// The same for any node.
    pub moves_until: Time,
    /// The slots that this node has owned during its grace.
    owned: BTreeSet<u16>,
    /// The highest that any node has told of, since its holds may move here.
    pub unproved_token: Token,
    pub node_count: usize,
    pub told_at: Time,
    pub notice_due: Time,
    /// Until then notices are repeated, as links to some nodes may not be up yet.
    pub repeats_until: Time,
}

impl Default for Peers {
    fn default() -> Self {
        Self {
            is_cluster: false,
            closures: BTreeMap::new(),
            asked: None,
            vouches: BTreeMap::new(),
            own_moves_until: Time::AT_ONCE,
            moves_until: Time::AT_ONCE,
            owned: BTreeSet::new(),
            unproved_token: 0,
            node_count: 0,
            told_at: Time::AT_ONCE,
            notice_due: Time::NEVER,
            repeats_until: Time::AT_ONCE,
        }
    }
}

impl Peers {
    #[inline]
    pub fn has_closures(&self) -> bool {
        !self.closures.is_empty()
    }

    /// Takes the slots that this node owns now, if it is in a grace. Returns those that have left
    /// it, which a node that starts later could not know of.
    pub fn slots_gone(&mut self, owned: Option<Vec<SlotRange>>) -> Vec<(u16, u16)> {
        let earlier = std::mem::take(&mut self.owned);
        let Some(owned) = owned else { return Vec::new() };
        self.owned = owned.into_iter().flatten().collect();
        let gone: Vec<_> = earlier.difference(&self.owned).copied().collect();
        self.owned.extend(&gone);
        gone.chunk_by(|&a, &b| a + 1 == b).map(|run| (run[0], run[run.len() - 1])).collect()
    }

    /// Says whether anything may have opened sooner.
    pub fn hear(
        &mut self,
        sender: NodeId,
        testament: &Testament,
        slots: impl FnOnce() -> Vec<SlotRange>,
        now: Time,
    ) -> bool {
        let slots = if testament.grace_left > 0 { slots() } else { Vec::new() };
        if testament.grace_left > 0 && slots.is_empty() && testament.withheld.is_empty() {
            // It has been replaced, and may have restarted with a longer grace.
            return false;
        }
        let old = self.closures.remove(&sender);
        let had_any = old.is_some();
        let grace_ends_at = now.plus_ms(testament.grace_left);
        let (mut withheld, mut ends_at) = (ByName::default(), grace_ends_at);
        for (db, key, left) in &testament.withheld {
            withheld.insert(Name { db: *db, key }.into(), now.plus_ms(*left));
            ends_at = ends_at.max(now.plus_ms(*left));
        }
        if ends_at == now {
            return had_any;
        }
        let is_shorter =
            old.as_ref().is_some_and(|old| grace_ends_at.plus_ms(100) < old.grace_ends_at);
        let mut owned = old
            .filter(|old| now < old.grace_ends_at)
            .map_or_else(|| vec![false; SLOTS], |old| old.slots);
        slots.into_iter().flatten().for_each(|slot| owned[usize::from(slot) % SLOTS] = true);
        let doubtful_before = now.plus_ms(testament.doubt_left);
        let closure = Closure { slots: owned, grace_ends_at, doubtful_before, withheld, ends_at };
        self.closures.insert(sender, closure);
        is_shorter
    }

    fn latest(&self, key: &[u8], time: impl Fn(&Closure) -> Time) -> Time {
        let slot = self.has_closures().then(|| usize::from(slot_of(key)));
        let closures = self.closures.values().filter(|it| slot.is_some_and(|slot| it.slots[slot]));
        closures.map(time).max().unwrap_or(Time::AT_ONCE)
    }

    pub fn grace_ends_at(&self, key: &[u8]) -> Time {
        self.latest(key, |closure| closure.grace_ends_at)
    }

    pub fn doubtful_before(&self, key: &[u8]) -> Time {
        self.latest(key, |closure| closure.doubtful_before)
    }

    #[cold]
    pub fn closed_until(&self, name: Name<'_>) -> Time {
        let withheld = self.closures.values().filter_map(|closure| closure.withheld.get(name));
        withheld.copied().fold(self.grace_ends_at(name.key), Time::max)
    }

    pub fn forget_closures(&mut self, ended_by: Time) {
        self.closures.retain(|_, closure| ended_by < closure.ends_at);
    }

    /// When most primaries, with this one, last took it for an owner of slots.
    pub fn vouched_at(&self) -> Option<Time> {
        let (primaries, asked_at) = self.asked?;
        let mut times: Vec<_> = self.vouches.values().copied().chain([asked_at]).collect();
        times.sort_unstable();
        times.into_iter().nth_back(primaries / 2)
    }
}
