//! What a server makes of its files when it starts.

use super::grace::Gap;
use super::journal::read_hold;
use super::testament::Data;
use super::{KeptHolds, Saved};
use crate::limits::{MAX_TOKEN, UNREADABLE_TOKEN};
use crate::rules::Transaction;
use crate::schedule::Job;
use crate::state::Tokens;
use crate::{Change, Engine, Hold, Lock, Millis, Mode, Now, Time};
use std::collections::BTreeSet;

/// The machine's clocks.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// Empty if the system has none.
    pub boot_id: &'a [u8],
    pub time: Time,
    pub wall_micros: u64,
}

impl Reading<'_> {
    /// The state file is written again when the wall clock has moved by more than this against
    /// the monotonic one, as in a step or a suspension.
    pub const STEP_MICROS: u64 = 10_000;
}

/// One of the server's files, at the start.
pub enum Found<T> {
    Nothing,
    Whole(T),
    /// With whatever could be read.
    Damaged(Option<T>),
}

impl Saved {
    /// How long ago it was written, if the monotonic clock can say.
    fn certain_age(&self, clocks: Reading<'_>) -> Option<u64> {
        let written_at = Time(self.monotonic_micros);
        let is_same_boot = !clocks.boot_id.is_empty() && clocks.boot_id == self.boot_id;
        (is_same_boot && written_at <= clocks.time).then(|| clocks.time.micros_since(written_at))
    }

    fn age(&self, clocks: Reading<'_>) -> u64 {
        let written_by = self.wall_micros.saturating_add(Reading::STEP_MICROS);
        self.certain_age(clocks).unwrap_or(clocks.wall_micros.saturating_sub(written_by))
    }

    /// The date for the new run. It goes on from the last, unless no hold depends on that.
    pub fn date(&self, clocks: Reading<'_>) -> u64 {
        match (self.window, self.longest_lease, self.data) {
            (0, 0, data) if data != Data::Replicated => clocks.wall_micros,
            _ => self.testament.date_micros.saturating_add(self.age(clocks)).min(MAX_TOKEN),
        }
    }
}

impl Engine {
    /// Takes in the files, before the server loads its data. It assumes that the data will not be
    /// whole, until [`Self::data_loaded`] says otherwise.
    pub fn resume(
        &mut self,
        state: Found<Saved>,
        journal: Found<KeptHolds>,
        clocks: Reading<'_>,
        now: Now,
    ) {
        let full = self.settings.failover_grace;
        let has_run = !matches!(state, Found::Nothing) || self.window.is_absent;
        let (mut span, longest_lease) = match state {
            Found::Nothing => (0, self.settings.max_lease),
            Found::Damaged(_) => (full, self.settings.max_lease),
            Found::Whole(saved) => {
                let longest_lease = saved.longest_lease;
                (self.resume_from(saved, clocks, now), longest_lease)
            }
        };
        if self.window.is_absent {
            span = span.max(self.settings.ordinary().min(full));
        }
        if let Found::Damaged(_) = journal {
            // Any name may be among those that were lost.
            (span, self.expected_data) = (span.max(longest_lease), Data::Unsynced);
        }
        if let Found::Whole(holds) | Found::Damaged(Some(holds)) = journal {
            (self.journal.unrestored, self.journal.has_entries) = (holds.0, true);
            self.schedule.add_at_once(Job::Restore);
        }
        let unproved_token = if has_run { self.tokens.clock(now.date_micros) } else { 0 };
        self.tokens.observe(unproved_token);
        let span = if self.settings.protects() { span } else { 0 };
        self.grace.restart = Gap { since: now.time, span, unproved_token, ..Gap::NONE };
        self.window.outdate();
        self.review_later(now.time);
        self.start_burst(now.time);
        self.update_grace(now.time);
    }

    /// Returns for how long the last run's ordinary promises may go on.
    fn resume_from(&mut self, saved: Saved, clocks: Reading<'_>, now: Now) -> Millis {
        let (age, is_certain) = (saved.age(clocks), saved.certain_age(clocks).is_some());
        let Saved { testament, window, longest_lease, ceiling, data, .. } = saved;
        let aged = testament.token.min(MAX_TOKEN) + age + Reading::STEP_MICROS;
        let token = match data {
            Data::Saved(_) => aged,
            _ if is_certain => aged + Tokens::UNSAVED_MICROS,
            _ => ceiling.max(aged),
        };
        self.catch_up_with(token, now);
        // A wall clock may have stepped, so it ends no grace.
        let since = now.time.minus_micros(if is_certain { age } else { 0 });
        self.inherit_grace(Gap {
            since,
            span: testament.grace_left,
            doubtful_before: since.plus_ms(testament.doubt_left),
            unproved_token: testament.unproved_token,
        });
        if self.is_primary && self.settings.protects() {
            self.members.expect(testament.members, now.time);
        }
        self.sentinels.inherit(testament.sentinels, testament.epoch, false, now.time);
        (self.window.wanted.window, self.window.wanted.longest_lease) = (window, longest_lease);
        self.expected_data = data;
        if data == Data::Replicated { self.settings.failover_grace } else { window }
    }

    fn inherit_grace(&mut self, gap: Gap) {
        if self.settings.protects() {
            self.grace.inherited = self.grace.inherited.join(gap);
        }
    }

    /// For the file in which release 0.2.0 kept a grace.
    pub fn resume_grace(&mut self, left: Millis, now: Time) {
        self.inherit_grace(Gap { since: now, span: left, ..Gap::NONE });
        self.update_grace(now);
    }

    /// The server has loaded its own RDB file or AOF.
    pub fn data_loaded(&mut self, from_aof: bool, now: Now) {
        let is_whole = match std::mem::replace(&mut self.expected_data, Data::Unsynced) {
            Data::SyncedAof => from_aof,
            Data::Saved(holds) => holds == self.table.hold_count() as u64,
            // An AOF has the releases, and may have an import that the journal does not have yet.
            data @ (Data::Journaled | Data::Unsynced) if !from_aof => {
                self.end_stale_holds(data == Data::Journaled, now);
                false
            }
            Data::Unsynced | Data::Journaled | Data::Replicated => false,
        };
        if is_whole && !self.window.is_absent {
            self.flush_journal(None);
            self.grace.restart = Gap::NONE;
            self.update_grace(now.time);
        }
        self.keep_all_holds();
    }

    /// An old RDB file may have long holds that were released since. They would keep their names
    /// taken for the rest of their leases. And if the file came from a former primary, its dates
    /// may bring back ordinary holds that have ended. The token clock is the same on both servers.
    fn end_stale_holds(&mut self, journal_is_whole: bool, now: Now) {
        let (clock, now) = (self.tokens.clock(now.date_micros), now.time);
        let waited_out_by = self.grace.ends_at().max(now);
        let is_stale = |hold: &Hold| match hold.frees_at() <= waited_out_by {
            true => {
                self.is_primary && hold.token + hold.ends_at.micros_since(hold.granted_at) <= clock
            }
            false => journal_is_whole,
        };
        let records = self.journal.unrestored.iter().flat_map(|(_, records)| records.values());
        let kept: BTreeSet<_> = records.map(|&(token, _)| token).collect();
        for id in Vec::from_iter((0..).map_while(|page| self.table.ids_in(page)).flatten()) {
            let Some(lock) = self.table.get(id) else { continue };
            // A resend may have given a hold a new token, which the journal did not have yet.
            let owners = self.journal.unrestored.get(lock.name());
            let is_released = |(owner, hold): &(&[u8], Hold)| {
                is_stale(hold)
                    && !kept.contains(&hold.token)
                    && !owners.is_some_and(|records| records.contains_key(*owner))
                    && hold.token != UNREADABLE_TOKEN
            };
            let released = lock.holds().filter(is_released).map(|it| (it.0.to_vec(), it.1));
            let (mode, released) = (lock.mode(), Vec::from_iter(released));
            for (owner, hold) in released {
                let hold = hold.older_by(hold.frees_at().micros_since(now).cast_signed());
                self.table.put_hold(id, mode, &owner, hold, &mut self.schedule);
            }
        }
    }

    /// Whether some long holds of the last run have yet to be put back.
    pub fn is_restoring(&self) -> bool {
        !self.journal.unrestored.is_empty()
    }
}

impl Transaction<'_, '_> {
    /// Gives the keys the long holds of the last run, before anything is decided about them.
    #[inline(always)]
    pub(crate) fn restore(&mut self) {
        if !self.engine.journal.unrestored.is_empty() {
            self.all_keys().for_each(|key| self.restore_key(key));
        }
    }

    fn put_back(&mut self, key: usize, mode: Mode, owner: &[u8], hold: Hold) {
        let others = self.lock(key).into_iter().flat_map(Lock::holds).filter(|it| it.0 != owner);
        let others = Vec::from_iter(others.map(|it| it.0.to_vec()));
        if mode == Mode::Shared || others.is_empty() {
            return self.commit(key, Change::Put { mode, owner, hold });
        }
        // A record keeps no exclusive hold that this transaction goes on to end, and the AOF would
        // then keep the others. So it gets their ends now, and the hold a moment later.
        others.iter().for_each(|owner| self.commit(key, Change::End { owner }));
        self.apply(key, Change::Put { mode, owner, hold });
        let id = self.keys[key].lock.expect("it has a hold");
        self.engine.moved.mark_undated(id, &mut self.engine.schedule);
    }

    #[cold]
    fn restore_key(&mut self, key: usize) {
        let (name, now) = (self.name(key), self.now);
        for (_, record) in self.engine.journal.unrestored.remove(name).unwrap_or_default().values()
        {
            let Ok((mode, owner, hold)) = read_hold(record, now) else { continue };
            let rival = self.lock(key).and_then(|lock| match (lock.mode(), mode) {
                (Mode::Shared, Mode::Shared) => lock.get(owner),
                _ => lock.holds_in_any_order().max_by_key(|rival| rival.token),
            });
            if rival.is_none_or(|it| replaces(&hold, &it)) {
                self.put_back(key, mode, owner, hold);
            }
            match self.keys[key].lock {
                Some(id) if rival.is_none_or(|it| it.token <= hold.token) => {
                    self.engine.journal.marked.insert(id);
                }
                _ => self.engine.journal.end(name, owner, hold.token),
            }
        }
        self.engine.schedule_disk();
    }
}

/// Whether the journal's hold is newer than the one in the data, which may be older or newer. Times
/// alone cannot tell, since a release shortens a hold, and the data may have another server's dates.
fn replaces(journaled: &Hold, loaded: &Hold) -> bool {
    let progress = |hold: &Hold| (hold.token, hold.depth == 0, hold.is_revoked());
    progress(loaded) < progress(journaled)
        || (loaded.token, loaded.frees_at()) <= (journaled.token, journaled.frees_at().plus_ms(1))
}
