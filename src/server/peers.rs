//! Messages to and from the other nodes of a cluster.

use super::clock;
use super::state::state;
use crate::ffi::Context;
use dlock_core::succession::{Message, NodeId, PeerView, SlotRange, Wire};

/// One line of `CLUSTER NODES`.
struct Node<'a> {
    id: &'a str,
    flags: &'a str,
    primary: &'a str,
    slots: Vec<SlotRange>,
}

impl Node<'_> {
    fn is(&self, flag: &str) -> bool {
        self.flags.split(',').any(|it| it == flag)
    }
}

fn all(nodes: &str) -> impl Iterator<Item = Node<'_>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    nodes.lines().filter_map(move |line| {
        let mut words = line.split(' ');
        let (id, flags, primary) = (words.next()?, words.nth(1)?, words.next()?);
        Some(Node { id, flags, primary, slots: words.skip(4).filter_map(range).collect() })
    })
}

/// The nodes that own slots.
fn owners(nodes: &str) -> impl Iterator<Item = Node<'_>> {
    all(nodes).filter(|node| !node.slots.is_empty())
}

fn view_of(context: &Context, sender: &NodeId) -> PeerView {
    let nodes = context.cluster_nodes();
    let node = all(&nodes).find(|node| node.id.as_bytes() == sender);
    let primary = node.as_ref().and_then(|node| owners(&nodes).find(|it| it.id == node.primary));
    PeerView {
        has_vote: owners(&nodes).any(|node| node.is("myself")),
        is_suspected: node.as_ref().is_some_and(|node| node.is("fail") || node.is("fail?")),
        slots: node.map(|node| node.slots).unwrap_or_default(),
        slots_of_primary: primary.map(|node| node.slots).unwrap_or_default(),
    }
}

// `CLUSTER NODES` never comes back into the module, so these may call it with the state locked.

pub fn tell(context: &Context) {
    let slots = || {
        let nodes = context.cluster_nodes();
        owners(&nodes).filter(|node| node.is("myself")).flat_map(|node| node.slots).collect()
    };
    let notice = state().engine.notice(slots, clock::now());
    notice.inspect(|notice| context.tell_cluster(None, &notice.encode()));
}

pub fn tell_of_promotion(context: &Context) {
    let notice = state().engine.promotion_notice(clock::now());
    context.tell_cluster(None, &notice.encode());
}

pub fn ask(context: &Context) {
    let primaries = || owners(&context.cluster_nodes()).count();
    let question = state().engine.ask_peers(primaries, clock::time());
    question.inspect(|question| context.tell_cluster(None, &question.encode()));
}

pub fn on_message(context: &Context, sender: &NodeId, message: &[u8]) {
    let Ok(message) = Message::decode(message) else { return };
    let view = || view_of(context, sender);
    let reply = state().engine.message_from(*sender, message, view, clock::now());
    reply.inspect(|reply| context.tell_cluster(Some(sender), &reply.encode()));
}
