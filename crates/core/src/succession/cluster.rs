//! What the primaries of a cluster tell each other, since any of them may be a slot's next owner.

use super::heartbeat::NEWS_SPREADS;
use super::{Message, NodeId, Notice, SlotRange};
use crate::schedule::Job;
use crate::{Engine, Millis, Now, Time};

/// Between notices, while some links may be new.
const QUICK: Millis = 100;
const REPEAT_FOR: Millis = 3_000;
/// Between notices that close slots.
const CLOSING: Millis = 500;
/// Between the others, which keep the token clocks in step.
const SLOW: Millis = 1_000;

/// How this node sees the sender of a message.
pub struct PeerView {
    pub slots: Vec<SlotRange>,
    /// Empty unless this node takes the sender for a replica.
    pub slots_of_primary: Vec<SlotRange>,
    /// The sender is thought to have failed, so this node may have voted for its successor.
    pub is_suspected: bool,
    /// This node is a primary that owns slots.
    pub has_vote: bool,
}

impl Engine {
    /// The cluster has this many nodes. Call it often.
    pub fn cluster_has(&mut self, nodes: usize, now: Time) {
        self.peers.forget_closures(now);
        if std::mem::replace(&mut self.peers.node_count, nodes) != nodes {
            self.peers.repeats_until = now.plus_ms(REPEAT_FOR);
            self.tell_peers();
        }
    }

    pub(super) fn tell_peers(&mut self) {
        let due = self.peers.told_at.plus_ms(QUICK);
        if self.peers.is_cluster && due < self.peers.notice_due {
            self.schedule.move_to(&mut self.peers.notice_due, due, Job::TellPeers);
        }
    }

    /// A hold has left this node, or may have. The target's replicas get it from no confirmation.
    pub fn holds_moved(&mut self, now: Time) {
        self.peers.own_moves_until = now.plus_ms(self.settings.failover_grace);
        self.peers.moves_until = self.peers.moves_until.max(self.peers.own_moves_until);
        self.peers.told_at = Time::AT_ONCE;
        self.tell_peers();
    }

    /// The message for all the other nodes, when [`Step::TellPeers`](crate::Step) asks for it.
    /// `slots` gives those that this node owns.
    pub fn notice(&mut self, slots: impl FnOnce() -> Vec<SlotRange>, now: Now) -> Option<Message> {
        let (testament, peers) = (self.testament(now), &mut self.peers);
        let is_new = now.time < peers.repeats_until;
        let rest = match () {
            _ if is_new => QUICK,
            _ if testament.grace_left > 0 => CLOSING,
            _ => SLOW.max(QUICK * peers.node_count as u64),
        };
        let due = if self.is_primary { now.time.plus_ms(rest) } else { Time::NEVER };
        self.schedule.move_to(&mut peers.notice_due, due, Job::TellPeers);
        if self.is_primary {
            peers.told_at = now.time;
        }
        let moves_left = peers.own_moves_until.ms_from(now.time);
        let owned = (self.is_primary && testament.grace_left > 0).then(slots);
        let mut slots = peers.slots_gone(owned.clone());
        if now.time < self.grace.promotion.ends_at() {
            slots.extend(owned.into_iter().flatten().map(SlotRange::into_inner));
        }
        let notice = Notice { testament, moves_left, slots, is_new };
        self.is_primary.then_some(Message::Notice(notice))
    }

    /// The message for all the other nodes right after a promotion. It must go before the server's
    /// claim to the slots, since a node that has the claim can import one at once.
    pub fn promotion_notice(&self, now: Now) -> Message {
        let testament = self.testament(now);
        Message::Promotion(Notice { testament, moves_left: 0, slots: Vec::new(), is_new: false })
    }

    /// The question for all the other nodes, if this one needs them to vouch for it. `primaries`
    /// counts those that own slots.
    pub fn ask_peers(&mut self, primaries: impl FnOnce() -> usize, now: Time) -> Option<Message> {
        let is_due = self.peers.asked.is_none_or(|(_, at)| at.plus_ms(CLOSING) <= now);
        let is_needed = self.members.silent_since().plus_ms(NEWS_SPREADS) <= now;
        (self.peers.is_cluster && is_due && is_needed).then(|| {
            self.peers.asked = Some((primaries(), now));
            Message::Ask(now.0)
        })
    }

    /// Returns any reply. `view` says how this node sees the cluster. By that view, a primary that
    /// was replaced closes nothing and is not vouched for.
    pub fn message_from(
        &mut self,
        sender: NodeId,
        message: Message,
        view: impl FnOnce() -> PeerView,
        now: Now,
    ) -> Option<Message> {
        let is_promotion = matches!(message, Message::Promotion(_));
        match message {
            Message::Notice(notice) | Message::Promotion(notice) => {
                let Notice { testament, moves_left, slots, is_new } = notice;
                self.catch_up_with(testament.token, now);
                self.peers.unproved_token = self.peers.unproved_token.max(testament.unproved_token);
                if moves_left > 0 {
                    self.peers.moves_until =
                        self.peers.moves_until.max(now.time.plus_ms(moves_left));
                }
                let named = slots.into_iter().map(|(first, last)| first..=last);
                let slots = || {
                    let view = view();
                    let inherited = if is_promotion { view.slots_of_primary } else { Vec::new() };
                    view.slots.into_iter().chain(inherited).chain(named).collect()
                };
                if self.peers.hear(sender, &testament, slots, now.time) {
                    self.serve_all();
                }
                if is_new {
                    self.tell_peers();
                }
                None
            }
            Message::Ask(time) => {
                let view = view();
                let vouches = view.has_vote && !view.is_suspected && !view.slots.is_empty();
                vouches.then_some(Message::Vouch(time))
            }
            Message::Vouch(time) => {
                self.peers.vouches.insert(sender, Time(time).min(now.time));
                None
            }
        }
    }
}
