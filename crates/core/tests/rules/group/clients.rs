//! Clients that talk to any server that calls itself a primary, and believe what they are told.

use super::node::{KEYS, Node};
use dlock_core::PromiseId;
use fastrand::Rng;
use std::collections::BTreeMap;

/// A key and an owner. Owners are few, and are used again after a release.
type Holder = (String, String);

#[derive(Default)]
pub struct Clients {
    /// Until when each believes that it holds.
    beliefs: BTreeMap<Holder, u64>,
    /// What a server will tell once its replicas confirm.
    pending: BTreeMap<(usize, PromiseId), (Holder, u64)>,
    pub promises_kept: usize,
    pub overlap: Option<String>,
}

impl Clients {
    /// Sends one command, and returns it with its reply.
    pub fn act(
        &mut self,
        index: usize,
        node: &mut Node,
        longest_lease: u64,
        rng: &mut Rng,
    ) -> String {
        let (now, lease) = (node.host.ms, rng.u64(1..=longest_lease));
        let (key, owner) = (KEYS[rng.usize(..KEYS.len())], ["x", "y", "z"][rng.usize(..3)]);
        let holder = (key.to_owned(), owner.to_owned());
        let line = match rng.u32(..10) {
            0..3 => format!("ACQUIRE {key} {owner} {lease} IDEMPOTENT"),
            3 => format!("ACQUIRE {key} {owner} {lease} QUEUE 300 channel"),
            4 | 5 => format!("RENEW {key} {owner} {lease}"),
            6 => format!("CHECK {key} {owner}"),
            _ => {
                self.beliefs.remove(&holder);
                self.pending.retain(|_, promise| promise.0 != holder);
                format!("RELEASE {key} {owner}")
            }
        };
        let reply = node.host.call(1, &line);
        let time = if reply.starts_with("token") { Some(lease) } else { reply.parse().ok() };
        if let Some(time) = time.filter(|_| !line.starts_with("RELEASE")) {
            match node.host.promise {
                Some(promise) => drop(self.pending.insert((index, promise), (holder, now + time))),
                None => self.believe(holder, now + time, now),
            }
        }
        self.note_grants(index, node);
        format!("{line} => {reply}")
    }

    /// A waiter may rely on the whole lease from the moment of its grant.
    pub fn note_grants(&mut self, index: usize, node: &mut Node) {
        for (promise, key, owner) in std::mem::take(&mut node.host.promised_wakes) {
            let hold =
                node.host.view(&key).holders().find(|it| it.0 == owner.as_bytes()).map(|it| it.1);
            let until = node.host.ms + hold.map_or(0, |hold| hold.ms_left(node.host.now().time));
            self.pending.insert((index, promise), ((key, owner), until));
        }
        node.host.wakes.clear();
    }

    pub fn confirmed(&mut self, index: usize, promise: PromiseId, now: u64) {
        if let Some((holder, until)) = self.pending.remove(&(index, promise)) {
            self.promises_kept += 1;
            self.believe(holder, until, now);
        }
    }

    pub fn server_crashed(&mut self, index: usize) {
        self.pending.retain(|key, _| key.0 != index);
    }

    fn believe(&mut self, holder: Holder, until: u64, now: u64) {
        let mut rivals = self.beliefs.iter().filter(|(it, _)| it.0 == holder.0 && it.1 != holder.1);
        if let Some(rival) = rivals.find(|&(_, &end)| now < end.min(until)) {
            self.overlap =
                Some(format!("at {now}, {holder:?} holds until {until} beside {rival:?}"));
        }
        let end = self.beliefs.entry(holder).or_default();
        *end = until.max(*end);
    }
}
