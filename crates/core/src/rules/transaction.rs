//! Work on some keys of one slot, and the only ways in which it changes a hold.

use super::view::View;
use crate::name::Names;
use crate::{Change, Effects, Engine, Event, Hold, Lock, Mode, Name, Now, OpenKey};
use std::ops::Range;

/// A key of a transaction, by its place in the list.
pub(crate) type KeyIndex = usize;

pub struct Transaction<'a, 'k> {
    pub(crate) engine: &'a mut Engine,
    pub(crate) db: u32,
    pub(crate) keys: &'a mut [OpenKey<'k>],
    pub(crate) now: Now,
    pub(crate) effects: &'a mut Effects,
    /// How many holds and waiters it has dealt with in passing.
    pub(crate) steps: usize,
}

impl Engine {
    /// Starts work on keys that the server has opened. Each is there once, and those after the
    /// first are in byte order.
    #[inline(always)]
    pub fn transaction<'a, 'k>(
        &'a mut self,
        db: u32,
        keys: &'a mut [OpenKey<'k>],
        now: Now,
        effects: &'a mut Effects,
    ) -> Transaction<'a, 'k> {
        for key in &*keys {
            if let Some(id) = key.lock {
                self.seen_at(id, Name { db, key: key.key }, now.time);
            }
        }
        Transaction { engine: self, db, keys, now, effects, steps: 0 }
    }

    #[inline]
    pub(crate) fn notify(&self, key: KeyIndex, event: Event, effects: &mut Effects) {
        if self.settings.events.has(event) {
            effects.events.push((key as u16, event));
        }
    }
}

impl<'k> Transaction<'_, 'k> {
    #[inline]
    pub(crate) fn all_keys(&self) -> Range<KeyIndex> {
        0..self.keys.len()
    }

    pub(crate) fn index_of(&self, key: &[u8]) -> Option<KeyIndex> {
        if self.keys[0].key == key {
            return Some(0);
        }
        Some(1 + self.keys[1..].binary_search_by_key(&key, |open| open.key).ok()?)
    }

    pub(crate) fn open_index(&self, name: Name<'_>) -> Option<KeyIndex> {
        self.index_of(name.key).filter(|_| name.db == self.db)
    }

    #[inline]
    pub(crate) fn name(&self, key: KeyIndex) -> Name<'k> {
        Name { db: self.db, key: self.keys[key].key }
    }

    pub(crate) fn names(&self) -> Names {
        self.all_keys().map(|key| self.name(key).into()).collect()
    }

    #[inline]
    pub(crate) fn lock(&self, key: KeyIndex) -> Option<&Lock> {
        self.engine.table.get(self.keys[key].lock?)
    }

    #[inline]
    pub(crate) fn view(&self, key: KeyIndex) -> View<'_> {
        self.engine.view(self.name(key), self.keys[key].lock, self.now.time)
    }

    #[inline]
    pub(crate) fn notify(&mut self, key: KeyIndex, event: Event) {
        self.engine.notify(key, event, self.effects);
    }

    /// Makes a change that this server has decided. It is applied and recorded together, so the
    /// replicas get exactly what was done, even if the rule goes on to panic.
    #[inline(always)]
    pub(crate) fn commit(&mut self, key: KeyIndex, change: Change<'_>) {
        #[cfg(feature = "inject-panics")]
        if let Some([count]) = self.keys[key].key.strip_prefix(b"panic-after:") {
            assert!(self.keys[key].record.change_count() < u32::from(count - b'0'), "injected");
        }
        self.apply(key, change);
        self.keys[key].record.push(change, self.now);
    }

    /// The one place where a hold changes, on the primary, on replicas and from the AOF.
    #[inline(always)]
    pub(crate) fn apply(&mut self, key: KeyIndex, change: Change<'_>) {
        match change {
            Change::Put { mode, owner, hold } => self.apply_put(key, mode, owner, hold),
            Change::End { owner } => self.apply_end(key, owner),
        }
    }

    #[inline(always)]
    fn apply_put(&mut self, key: KeyIndex, mode: Mode, owner: &[u8], hold: Hold) {
        let conflicts = |lock: &Lock| {
            let is_update = || {
                lock.mode() == Mode::Exclusive
                    && lock.get(owner).is_some_and(|old| old.token == hold.token)
            };
            (lock.mode(), mode) != (Mode::Shared, Mode::Shared) && !is_update()
        };
        if self.lock(key).is_some_and(conflicts) {
            self.delete_lock(key);
        }
        let (name, engine) = (self.name(key), &mut *self.engine);
        let open = &mut self.keys[key];
        engine.tokens.observe(hold.token);
        match open.lock {
            Some(id) => {
                engine.table.put_hold(id, mode, owner, hold, &mut engine.schedule);
                if !engine.journal.marked.is_empty() {
                    engine.journal_hold(id, owner, hold, self.now);
                }
            }
            None => {
                let lock = Lock::new(name, mode, owner, hold);
                open.lock = Some(engine.table.insert(lock, &mut engine.schedule));
                open.created = true;
            }
        }
    }

    #[inline(always)]
    fn apply_end(&mut self, key: KeyIndex, owner: &[u8]) {
        let Some((id, lock)) = self.keys[key].lock.zip(self.lock(key)) else { return };
        if lock.hold_count() > 1 {
            if let Some(hold) = lock.get(owner).filter(|_| self.engine.journal.marked.contains(&id))
            {
                self.engine.journal.end(self.name(key), owner, hold.token);
                self.engine.schedule_disk();
            }
            self.engine.table.remove_hold(id, owner, &mut self.engine.schedule);
        } else if lock.has(owner) {
            self.delete_lock(key);
        }
    }

    /// The key goes even on a hand-over, so that a TTL from `EXPIRE` does not pass to the next holder.
    #[inline(always)]
    fn delete_lock(&mut self, key: KeyIndex) {
        let open = &mut self.keys[key];
        if let Some(id) = open.lock.take() {
            open.deleted |= !std::mem::take(&mut open.created);
            self.engine.remove_lock(id);
            if !self.engine.journal.marked.is_empty() && self.engine.journal.marked.remove(&id) {
                self.engine.journal.delete(self.name(key));
                self.engine.schedule_disk();
            }
        }
    }
}
