//! Everyone who waits, in order.
//!
//! The trees span all locks, so that a queue of one costs no tree of its own.

use crate::ids::{Place, Places, QueueId};
use crate::incident::Subject;
use crate::name::{ByName, Names};
use crate::request::Terms;
use crate::schedule::{Job, Schedule};
use crate::{
    ClientId, Listener, LockId, Millis, Mode, Name, OwnedName, Ticket, Time, Token, Via, WaiterId,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Debug)]
pub struct Waiter {
    /// It has a position in the queue of each.
    pub names: Names,
    pub owner: Arc<[u8]>,
    pub terms: Terms,
    /// `None` while it is absent: it keeps its positions, and is granted nothing.
    pub listener: Option<Listener>,
    /// How long it may be absent once its listener has gone.
    pub keep: Option<Millis>,
    /// The tokens of holds that its caller keeps while it waits.
    pub holding: Box<[Token]>,
    pub(crate) blocker: Blocker,
    pub since: Time,
    /// When the wait ends, or the absence.
    pub deadline: Time,
}

/// What a waiter with several keys was last found to wait for. Looking at all of its keys whenever
/// one of them is touched would cost their number squared, and more in a tangle of such waiters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocker {
    Unknown,
    /// This one of its names. Nothing is worth a look until that key is.
    Key(usize),
    /// The job that opens all of its keys.
    Worker,
}

impl Waiter {
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject { name: self.names[0].get(), owner: &self.owner, token: None }
    }

    /// Its request, if that was made in a session.
    pub fn ticket(&self) -> Option<Ticket> {
        match self.listener.as_ref()?.via {
            Via::Session(ticket) => Some(ticket),
            Via::Reply | Via::Channel(_) => None,
        }
    }

    /// What it costs to remove, in steps.
    pub(crate) fn size(&self) -> usize {
        self.names.len() + self.holding.len()
    }

    /// An estimate of its memory, and of that of the holds that it will become. The server checks
    /// `maxmemory` for a command, but not for a grant from the queue.
    pub(crate) fn bytes(&self) -> usize {
        const PER_KEY: usize = 1_024;
        /// A long hold is also copied on its way to the journal.
        const COPIES: usize = 4;
        const PER_TOKEN: usize = 48;
        let keys = self
            .names
            .iter()
            .map(|name| PER_KEY + COPIES * (name.get().key.len() + self.owner.len()));
        let channel = match &self.listener {
            Some(Listener { via: Via::Channel(channel), .. }) => channel.len(),
            _ => 0,
        };
        keys.sum::<usize>() + self.holding.len() * PER_TOKEN + channel
    }
}

struct Queue {
    id: QueueId,
    len: usize,
    exclusive_count: usize,
    /// What its key held, and the epoch in which that was seen.
    seen: (Option<LockId>, u64),
    /// When its key is to be looked at.
    due: Time,
}

impl Queue {
    fn serve_no_later_than(&mut self, name: Name<'_>, time: Time, schedule: &mut Schedule) {
        if time < self.due {
            schedule.move_to(&mut self.due, time, Job::Serve(name.into()));
        }
    }
}

#[derive(Default)]
pub struct Queues {
    waiters: BTreeMap<WaiterId, Box<Waiter>>,
    by_name: ByName<Queue>,
    positions: BTreeSet<(QueueId, WaiterId)>,
    /// The first waiter of each queue.
    heads: BTreeMap<(WaiterId, QueueId), OwnedName>,
    by_owner: BTreeMap<(QueueId, Arc<[u8]>), WaiterId>,
    by_client: BTreeSet<(ClientId, WaiterId)>,
    /// The positions of the waiters that have several keys.
    spanning: BTreeSet<(QueueId, WaiterId)>,
    by_holding: BTreeSet<(Token, WaiterId)>,
    /// The places of the absent waiters, each with a number that says when the waiter left.
    absent: BTreeMap<Place, u64>,
    bytes: usize,
    ids_given: u64,
    /// Rises whenever keys may have changed unreported.
    pub epoch: u64,
    /// The last name that a walk over every queue has reached.
    pub cursor: Option<OwnedName>,
}

impl Queues {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn total(&self) -> usize {
        self.waiters.len()
    }

    /// A waiter has one for each of its keys.
    pub fn position_count(&self) -> usize {
        self.positions.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn len_of(&self, name: Name<'_>) -> usize {
        if self.is_empty() { 0 } else { self.by_name.get(name).map_or(0, |queue| queue.len) }
    }

    pub fn get(&self, id: WaiterId) -> Option<&Waiter> {
        self.waiters.get(&id).map(|waiter| &**waiter)
    }

    pub(crate) fn set_blocker(&mut self, id: WaiterId, blocker: Blocker) {
        self.waiters.get_mut(&id).into_iter().for_each(|waiter| waiter.blocker = blocker);
    }

    pub fn ids(&self, name: Name<'_>) -> impl Iterator<Item = WaiterId> + use<'_> {
        self.by_name.get(name).into_iter().flat_map(|queue| {
            let positions = (queue.id, WaiterId(0))..(queue.id + 1, WaiterId(0));
            self.positions.range(positions).map(|&(_, id)| id)
        })
    }

    pub fn head(&self, name: Name<'_>) -> Option<WaiterId> {
        self.ids(name).next()
    }

    /// The names that have a queue, in the order in which their first waiters came.
    pub fn by_arrival(&self) -> impl ExactSizeIterator<Item = Name<'_>> {
        self.heads.values().map(OwnedName::get)
    }

    /// The waiters with several keys that are ahead of a position, or of the queue's end. Nearest first.
    pub fn spanning_ahead_of(
        &self,
        name: Name<'_>,
        position: Option<WaiterId>,
    ) -> impl Iterator<Item = WaiterId> + use<'_> {
        self.by_name.get(name).into_iter().flat_map(move |queue| {
            let positions =
                (queue.id, WaiterId(0))..(queue.id, position.unwrap_or(WaiterId(u64::MAX)));
            self.spanning.range(positions).rev().map(|&(_, id)| id)
        })
    }

    pub fn has_exclusive(&self, name: Name<'_>) -> bool {
        self.by_name.get(name).is_some_and(|queue| queue.exclusive_count > 0)
    }

    /// The waiters that have named this token in `HOLDING`.
    pub fn holding(&self, token: Token) -> impl Iterator<Item = WaiterId> + use<'_> {
        self.by_holding.range((token, WaiterId(0))..(token + 1, WaiterId(0))).map(|&(_, id)| id)
    }

    /// Every token that a waiter has named in `HOLDING`, perhaps more than once.
    pub fn held_tokens(&self) -> impl ExactSizeIterator<Item = Token> {
        self.by_holding.iter().map(|&(token, _)| token)
    }

    /// The lock that was last seen under a name that has a queue. It may have gone since.
    pub fn last_seen(&self, name: Name<'_>) -> Option<LockId> {
        let (lock, epoch) = self.by_name.get(name)?.seen;
        lock.filter(|_| epoch == self.epoch)
    }

    /// Notes what the key holds, and has the timer come back by `due`.
    pub fn note_seen(
        &mut self,
        name: Name<'_>,
        lock: Option<LockId>,
        due: Time,
        schedule: &mut Schedule,
    ) {
        if let Some(queue) = self.by_name.get_mut(name) {
            queue.seen = (lock, self.epoch);
            queue.serve_no_later_than(name, due, schedule);
        }
    }

    pub fn find(&self, name: Name<'_>, owner: &[u8]) -> Option<WaiterId> {
        self.by_owner.get(&(self.by_name.get(name)?.id, owner.into())).copied()
    }

    pub fn any_of_client(&self, client: ClientId) -> Option<WaiterId> {
        let &(found, id) = self.by_client.range((client, WaiterId(0))..).next()?;
        (found == client).then_some(id)
    }

    pub fn oldest(&self) -> Option<WaiterId> {
        self.waiters.keys().next().copied()
    }

    /// The places that are kept at this moment in one queue. `None` if there is no such queue.
    pub(crate) fn places_for(&self, name: Name<'_>) -> Option<Places> {
        let queue = self.by_name.get(name)?.id;
        Some(self.places((name.db, queue), (name.db, queue)))
    }

    /// The same in one database, or in all.
    pub(crate) fn places_in(&self, db: Option<u32>) -> Places {
        self.places((db.unwrap_or(0), 0), (db.unwrap_or(u32::MAX), QueueId::MAX))
    }

    fn places(&self, first: (u32, QueueId), last: (u32, QueueId)) -> Places {
        let (first, last) = ((first.0, first.1, WaiterId(0)), (last.0, last.1, WaiterId(u64::MAX)));
        Places { first, last, as_of: self.ids_given }
    }

    /// Moves past the next kept place in the range. Returns its waiter, and whether that has been
    /// absent all along.
    pub(crate) fn next_place(&self, places: &mut Places) -> Option<(WaiterId, bool)> {
        let (&(db, queue, id), &left) = self.absent.range(places.first..=places.last).next()?;
        places.first = (db, queue, WaiterId(id.0 + 1));
        Some((id, left <= places.as_of))
    }

    /// Moves the cursor on, and returns the name that it has reached.
    pub fn advance_cursor(&mut self) -> Option<OwnedName> {
        self.cursor = self.by_name.name_after(self.cursor.as_ref().map(OwnedName::get));
        self.cursor.clone()
    }

    /// Has the timer look at the key, if it has a queue.
    pub fn serve_no_later_than(&mut self, name: Name<'_>, time: Time, schedule: &mut Schedule) {
        if let Some(queue) = self.by_name.get_mut(name) {
            queue.serve_no_later_than(name, time, schedule);
        }
    }

    /// The timer has taken the queue's job off the schedule.
    pub fn note_served(&mut self, name: Name<'_>) {
        if let Some(queue) = self.by_name.get_mut(name) {
            queue.due = Time::NEVER;
        }
    }

    /// One that `is_holder` goes ahead of the others, since they wait for its hold.
    pub fn push(&mut self, waiter: Waiter, is_holder: bool, schedule: &mut Schedule) -> WaiterId {
        const BEHIND_HOLDERS: u64 = 1 << 62;
        let id = WaiterId(self.new_id() + if is_holder { 0 } else { BEHIND_HOLDERS });
        for name in &waiter.names {
            let queue = self.join(id, name, usize::from(waiter.terms.mode == Mode::Exclusive));
            if waiter.names.len() > 1 {
                self.spanning.insert((queue, id));
            }
            self.positions.insert((queue, id));
            self.by_owner.insert((queue, waiter.owner.clone()), id);
        }
        self.attach(id, Box::new(waiter), schedule);
        id
    }

    fn new_id(&mut self) -> u64 {
        self.ids_given += 1;
        self.ids_given
    }

    fn join(&mut self, waiter: WaiterId, name: &OwnedName, exclusive_count: usize) -> QueueId {
        let passed = self.head(name.get()).filter(|&head| waiter < head);
        if let Some(queue) = self.by_name.get_mut(name.get()) {
            if let Some(name) = passed.and_then(|head| self.heads.remove(&(head, queue.id))) {
                self.heads.insert((waiter, queue.id), name);
            }
            queue.len += 1;
            queue.exclusive_count += exclusive_count;
            return queue.id;
        }
        let id = self.new_id();
        self.heads.insert((waiter, id), name.clone());
        self.by_name.insert(
            name.clone(),
            Queue { id, len: 1, exclusive_count, seen: (None, 0), due: Time::NEVER },
        );
        id
    }

    /// Changes a waiter in all but its owner, its mode and its set of names. It keeps its positions.
    pub fn edit<T>(
        &mut self,
        id: WaiterId,
        schedule: &mut Schedule,
        edit: impl FnOnce(&mut Waiter) -> T,
    ) -> T {
        let mut waiter = self.detach(id, schedule);
        let result = edit(&mut waiter);
        self.attach(id, waiter, schedule);
        result
    }

    pub fn remove(&mut self, id: WaiterId, schedule: &mut Schedule) -> Box<Waiter> {
        let waiter = self.detach(id, schedule);
        for name in &waiter.names {
            let queue = self.by_name.get_mut(name.get()).expect("a waiter's queue");
            self.positions.remove(&(queue.id, id));
            if let Some(name) = self.heads.remove(&(id, queue.id)) {
                let next = self.positions.range((queue.id, id)..(queue.id + 1, WaiterId(0))).next();
                self.heads.extend(next.map(|&(_, next)| ((next, queue.id), name)));
            }
            self.by_owner.remove(&(queue.id, waiter.owner.clone()));
            self.spanning.remove(&(queue.id, id));
            queue.exclusive_count -= usize::from(waiter.terms.mode == Mode::Exclusive);
            queue.len -= 1;
            if queue.len == 0 {
                schedule.remove(queue.due, Job::Serve(name.clone()));
                self.by_name.remove(name.get());
            }
        }
        waiter
    }

    fn attach(&mut self, id: WaiterId, waiter: Box<Waiter>, schedule: &mut Schedule) {
        schedule.add(waiter.deadline, Job::EndWait(id));
        if let Some(listener) = &waiter.listener {
            self.by_client.insert((listener.client, id));
        } else {
            let left = self.new_id();
            for name in &waiter.names {
                self.absent.insert(self.place(name.get(), id), left);
            }
        }
        self.bytes += waiter.bytes();
        self.by_holding.extend(waiter.holding.iter().map(|&token| (token, id)));
        self.waiters.insert(id, waiter);
    }

    fn detach(&mut self, id: WaiterId, schedule: &mut Schedule) -> Box<Waiter> {
        let waiter = self.waiters.remove(&id).expect("a waiter that waits");
        schedule.remove(waiter.deadline, Job::EndWait(id));
        for &token in &waiter.holding {
            self.by_holding.remove(&(token, id));
        }
        if let Some(listener) = &waiter.listener {
            self.by_client.remove(&(listener.client, id));
        } else {
            for name in &waiter.names {
                self.absent.remove(&self.place(name.get(), id));
            }
        }
        self.bytes -= waiter.bytes();
        waiter
    }

    fn place(&self, name: Name<'_>, id: WaiterId) -> Place {
        (name.db, self.by_name.get(name).expect("a waiter's queue").id, id)
    }
}
