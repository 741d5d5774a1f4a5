//! Redis Cluster on its stock settings: the bus, the node time-out, elections and slot moves.

use crate::agenda::{Event, MS, Micros, NEVER, SECOND};
use crate::pause::{GRACE, SLACK};
use crate::replication::through_the_wire;
use crate::server::{KEYS, State, Write};
use crate::setup::{Flaw, Manager};
use crate::world::{World, note};
use dlock_core::Origin;
use dlock_core::succession::{Message, Notice, PeerView, SlotRange, slot_of};

const NODE_TIMEOUT: Micros = 15 * SECOND;
/// Before a primary that was in a minority takes commands again.
const REJOIN_DELAY: Micros = 5 * SECOND;
const SHARDS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Config {
    epoch: u64,
    primary: usize,
}

pub struct Cluster {
    /// Whom each node takes for the primary of each shard.
    views: Vec<[Config; SHARDS]>,
    /// The shard that owns the locks' slot, and the primary that is importing it.
    home: usize,
    pub importer: Option<usize>,
    pub moved_at: Option<Micros>,
    /// When the other primaries will agree that the leader has failed, if it stays silent.
    fails_at: Option<Micros>,
    /// The node that they have flagged. The election goes on even if it comes back.
    failed: Option<usize>,
    election_at: Micros,
    /// The primary that cannot reach the others, and when it gives up.
    minority: Option<(usize, Micros)>,
    /// Messages in the sockets of a node that is frozen or cut off: to, from and what.
    held: Vec<(usize, usize, Message)>,
}

impl Cluster {
    pub fn new(servers: usize, shard_size: usize) -> Self {
        let view = std::array::from_fn(|shard| Config { epoch: 0, primary: shard * shard_size });
        let (importer, moved_at, fails_at, failed, minority, held) = Default::default();
        let views = vec![view; servers];
        Self {
            views,
            home: 0,
            importer,
            moved_at,
            fails_at,
            failed,
            election_at: 0,
            minority,
            held,
        }
    }

    fn slots_of(&self, shard: usize) -> Vec<SlotRange> {
        let slots = [Some(shard as u16), (shard == self.home).then(|| slot_of(KEYS[0]))];
        slots.into_iter().flatten().map(|slot| slot..=slot).collect()
    }

    pub fn is_calm(&self) -> bool {
        self.failed.is_none()
            && self.minority.is_none()
            && self.views.iter().all(|it| *it == self.views[0])
    }

    pub fn server_stopped(&mut self, server: usize) {
        self.held.retain(|message| message.0 != server);
    }
}

impl World {
    /// Whether a command for this key is served here, and not sent elsewhere.
    pub fn has_key(&self, server: usize, key: usize) -> bool {
        let is_at_source = || self.servers[self.leader].keys[key].is_some();
        match self.cluster.importer {
            None => self.servers[server].shard == self.cluster.home,
            Some(importer) if server == importer => !is_at_source(),
            Some(_) => server == self.leader && is_at_source(),
        }
    }

    pub fn tell_peers(&mut self, server: usize) {
        let now = self.moment(server);
        let shard = self.servers[server].shard;
        let slots = || self.cluster.slots_of(shard);
        if let Some(message) = self.servers[server].engine.notice(slots, now) {
            self.send_notice(server, message);
        }
    }

    fn send_notice(&mut self, server: usize, mut message: Message) {
        if let Message::Notice(notice) | Message::Promotion(notice) = &mut message {
            match self.setup.flaw {
                Some(Flaw::NoTokensOnBus) => notice.testament.token = 0,
                Some(Flaw::NoClosures) => notice.testament.grace_left = 0,
                Some(Flaw::NoWordOfMoves) => notice.moves_left = 0,
                _ => {}
            }
            self.servers[server].closes_until =
                self.now + notice.testament.grace_left as Micros * MS;
            if server != self.leader && self.shard_of(self.leader).contains(&server) {
                self.allow_closure(server);
            }
        }
        self.broadcast(server, &message);
    }

    /// A primary that has been replaced cannot take back the grace that it told the others of.
    fn allow_closure(&mut self, replaced: usize) {
        let stale_until = &mut self.audit.pause.stale_until;
        *stale_until = (*stale_until).max(self.servers[replaced].closes_until + SLACK);
    }

    pub fn ask_peers(&mut self, server: usize) {
        let time = self.moment(server).time;
        let question = self.servers[server].engine.ask_peers(|| SHARDS, time);
        if let Some(question) = question.filter(|_| !self.setup.has(Flaw::NoVouching)) {
            self.broadcast(server, &question);
        }
    }

    fn broadcast(&mut self, from: usize, message: &Message) {
        for to in (0..self.servers.len()).filter(|&to| to != from) {
            self.send(from, to, through_the_wire(message.clone(), self.setup.encodes));
        }
    }

    fn send(&mut self, from: usize, to: usize, message: Message) {
        if self.reaches(from, to) {
            self.read_held_messages(to);
            self.receive(from, to, message);
        } else if self.servers[to].state != State::Down {
            self.cluster.held.push((to, from, message));
        }
    }

    pub fn read_held_messages(&mut self, server: usize) {
        let arrives =
            |world: &Self, it: &(usize, usize, _)| it.0 == server && !world.is_cut(it.0, it.1);
        if self.cluster.held.last().is_none()
            || !self.cluster.held.iter().any(|it| arrives(self, it))
        {
            return;
        }
        let held = std::mem::take(&mut self.cluster.held);
        let (arrived, rest): (Vec<_>, _) = held.into_iter().partition(|it| arrives(self, it));
        self.cluster.held = rest;
        // The links may have been closed meanwhile, with their newest messages.
        let count = self.rng.usize(..=2 * arrived.len());
        for (to, from, message) in arrived.into_iter().take(count) {
            // Nobody can tell how old it is.
            if let Message::Notice(notice) | Message::Promotion(notice) = &message {
                let Notice { moves_left, testament, .. } = notice;
                self.cluster.moved_at =
                    self.cluster.moved_at.max((*moves_left > 0).then_some(self.now));
                if testament.grace_left > 0 {
                    self.audit.pause.stale_until = self.now + GRACE + SLACK;
                }
            }
            self.receive(from, to, message);
        }
    }

    fn receive(&mut self, from: usize, to: usize, message: Message) {
        let (now, shard, cluster) = (self.moment(to), self.servers[from].shard, &self.cluster);
        let has_vote = self.servers[to].is_primary();
        let view = || {
            let is_owner = cluster.views[to][shard].primary == from;
            let all = cluster.slots_of(shard);
            let (slots, slots_of_primary) = if is_owner { (all, vec![]) } else { (vec![], all) };
            PeerView {
                slots,
                slots_of_primary,
                is_suspected: cluster.failed == Some(from),
                has_vote,
            }
        };
        let reply = self.servers[to].engine.message_from([from as u8; 40], message, view, now);
        self.before_sleep(to);
        if let Some(reply) = reply {
            self.send(to, from, reply);
        }
    }

    fn voters(&self) -> impl Iterator<Item = usize> + use<> {
        let (view, home) = (self.cluster.views[self.leader], self.cluster.home);
        (0..SHARDS).filter(move |&shard| shard != home).map(move |shard| view[shard].primary)
    }

    /// Says whether there is more to do.
    pub fn run_cluster(&mut self) -> bool {
        let is_lost = self.voters().all(|voter| !self.reaches(voter, self.leader));
        // The next ping may be some seconds away.
        let fails_at = self.now + NODE_TIMEOUT + self.within(0..5 * SECOND);
        let (leader, cluster) = (self.leader, &mut self.cluster);
        cluster.fails_at = is_lost.then(|| cluster.fails_at.unwrap_or(fails_at));
        if cluster.failed.is_none() && cluster.fails_at.is_some_and(|at| at <= self.now) {
            cluster.failed = Some(leader);
            cluster.election_at = self.now + self.rng.i64(500 * MS..2 * SECOND);
        }
        if cluster.failed.is_some() && cluster.election_at <= self.now {
            self.hold_vote(is_lost);
        }
        self.watch_for_minority(fails_at);
        if !self.cluster.is_calm() {
            self.gossip();
        }
        is_lost || !self.cluster.is_calm()
    }

    fn hold_vote(&mut self, is_lost: bool) {
        let has_votes = |&it: &usize| self.voters().all(|voter| self.reaches(voter, it));
        let candidates = Vec::from_iter(self.others(self.leader).filter(has_votes));
        // A replica's rank only delays it.
        match self.rng.choice(candidates) {
            Some(heir) => self.take_over(heir),
            None => self.cluster.failed = self.cluster.failed.filter(|_| is_lost),
        }
    }

    fn watch_for_minority(&mut self, gives_up_at: Micros) {
        let is_alone = |world: &Self, it| world.voters().all(|voter| world.is_cut(voter, it));
        match self.cluster.minority {
            None if is_alone(self, self.leader) => {
                self.cluster.minority = Some((self.leader, gives_up_at))
            }
            Some((server, _)) if !is_alone(self, server) => {
                let serves_from = &mut self.servers[server].serves_from;
                *serves_from = (*serves_from).min(self.now + REJOIN_DELAY);
                self.cluster.minority = None;
                self.wake(server);
            }
            Some((server, at)) if at <= self.now => self.servers[server].serves_from = NEVER,
            _ => {}
        }
    }

    /// The winner of an election tells every node that it reaches.
    pub fn take_over(&mut self, heir: usize) {
        let (home, cluster) = (self.cluster.home, &mut self.cluster);
        cluster.views[heir][home] =
            Config { epoch: cluster.views[heir][home].epoch + 1, primary: heir };
        (cluster.failed, cluster.fails_at) = (None, None);
        self.allow_closure(self.leader);
        self.promote(heir);
        let now = self.moment(heir);
        self.send_notice(heir, self.servers[heir].engine.promotion_notice(now));
        for server in 0..self.servers.len() {
            if self.reaches(heir, server) {
                self.learn(server, heir);
            }
        }
        self.agenda.add(self.now + 100 * MS, Event::Manager);
    }

    fn gossip(&mut self) {
        for server in 0..self.servers.len() {
            let other = self.rng.usize(..self.servers.len());
            if self.reaches(server, other) && self.reaches(other, server) {
                self.learn(server, other);
            }
        }
    }

    fn learn(&mut self, server: usize, from: usize) {
        for shard in 0..SHARDS {
            let config = self.cluster.views[from][shard];
            if self.cluster.views[server][shard] < config {
                self.cluster.views[server][shard] = config;
                if self.servers[server].shard == shard {
                    self.follow(server, config.primary);
                }
            }
        }
    }

    /// The primary to which the slot would move.
    pub fn other_home(&self) -> usize {
        self.cluster.views[self.leader][1 - self.cluster.home].primary
    }

    /// Key by key with `MIGRATE`, or atomically.
    pub fn move_slot(&mut self, is_atomic: bool) {
        assert_eq!(self.setup.manager, Manager::Cluster);
        let (source, target) = (self.leader, self.other_home());
        note!(self, "the slot moves from {source} to {target}, atomically: {is_atomic}");
        self.cluster.importer = Some(target);
        for key in 0..KEYS.len() {
            if !is_atomic {
                self.pass_some(MS..20 * MS);
            }
            if let Some(record) = self.servers[source].dump(key, self.now) {
                self.servers[target].load(key, &record, Origin::Client, self.now);
                self.propagate(target, key, Write::Restore(record));
                self.servers[source].delete(key, true, self.now);
                self.propagate(source, key, Write::Del);
            }
            [source, target].into_iter().for_each(|server| self.before_sleep(server));
        }
        (self.cluster.importer, self.cluster.moved_at) = (None, Some(self.now));
        (self.cluster.home, self.leader) = (self.servers[target].shard, target);
        for server in [source, target] {
            let (time, engine) = (self.moment(server).time, &mut self.servers[server].engine);
            engine.serve_all();
            if is_atomic && !self.setup.has(Flaw::NoWordOfMoves) {
                engine.holds_moved(time);
                engine.keep_all_holds();
            }
            self.before_sleep(server);
        }
    }
}
