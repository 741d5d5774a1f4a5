//! What a server leaves on its disk for its next run, and what it makes of that when it starts.

use super::grace::Gap;
use super::journal::read_hold;
use super::testament::Data;
use super::window::REVIEW;
use super::{KeptHolds, Saved};
use crate::limits::UNREADABLE_TOKEN;
use crate::rules::Transaction;
use crate::schedule::Job;
use crate::state::Tokens;
use crate::state::promises::Stage;
use crate::{Change, Engine, Hold, LockId, Millis, Mode, Now, Settings, Time, Token};
use std::collections::BTreeSet;

/// The machine's clocks.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// Empty if the system has none.
    pub boot_id: &'a [u8],
    pub time: Time,
    pub wall_micros: u64,
}

/// One of the server's files, at the start.
pub enum Found<T> {
    Nothing,
    Whole(T),
    /// With whatever could be read.
    Damaged(Option<T>),
}

/// For the disk, which reports to [`Engine::state_synced`] and [`Engine::journal_synced`].
#[derive(Default)]
pub struct DiskWork {
    /// With its version.
    pub state: Option<(u64, Saved)>,
    /// The number of the batch, whether to empty the journal first, and what to append.
    pub journal: Option<(u64, bool, Vec<u8>)>,
}

impl Saved {
    /// How long ago it was written, if the monotonic clock can say.
    fn certain_age(&self, clocks: Reading<'_>) -> Option<u64> {
        let written_at = Time(self.monotonic_micros);
        let is_same_boot = !clocks.boot_id.is_empty() && clocks.boot_id == self.boot_id;
        (is_same_boot && written_at <= clocks.time).then(|| clocks.time.micros_since(written_at))
    }

    fn age(&self, clocks: Reading<'_>) -> u64 {
        self.certain_age(clocks).unwrap_or(clocks.wall_micros.saturating_sub(self.wall_micros))
    }

    /// The date for the new run. It goes on from the last, unless no hold depends on that.
    pub fn date(&self, clocks: Reading<'_>) -> u64 {
        match (self.window, self.longest_lease, self.data) {
            (0, 0, data) if data != Data::Replicated => clocks.wall_micros,
            _ => self.testament.date_micros + self.age(clocks),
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
        let token = match data {
            Data::Saved(_) => testament.token + age,
            _ if is_certain => testament.token + age + Tokens::UNSAVED_MICROS,
            _ => ceiling.max(testament.token + age),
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
    pub fn data_loaded(&mut self, from_aof: bool, now: Time) {
        let is_whole = match std::mem::replace(&mut self.expected_data, Data::Unsynced) {
            Data::SyncedAof => from_aof,
            Data::Saved(holds) => holds == self.table.hold_count() as u64,
            Data::Journaled => {
                self.end_released_holds(now);
                false
            }
            Data::Unsynced | Data::Replicated => false,
        };
        if is_whole && !self.window.is_absent {
            self.flush_journal(None);
            self.grace.restart = Gap::NONE;
            self.update_grace(now);
        }
        self.keep_all_holds();
    }

    /// An old RDB file may have long holds that were released since. They would keep their names
    /// taken for the rest of their leases.
    fn end_released_holds(&mut self, now: Time) {
        let records = self.journal.unrestored.iter().flat_map(|(_, records)| records.values());
        let kept: BTreeSet<_> = records.map(|&(token, _)| token).collect();
        for id in Vec::from_iter((0..).map_while(|page| self.table.ids_in(page)).flatten()) {
            let Some(lock) = self.table.get(id) else { continue };
            let is_released = |(_, hold): &(_, Hold)| {
                self.grace.ends_at().max(now) < hold.frees_at()
                    && !kept.contains(&hold.token)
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

    /// Whether every write is in the AOF, and synced, before its reply.
    pub fn set_synced_aof(&mut self, is_synced: bool, now: Time) {
        if std::mem::replace(&mut self.has_synced_aof, is_synced) != is_synced {
            self.window.outdate();
            self.save_state();
            self.update_gate(now);
        }
    }

    pub(crate) fn catch_up_with(&mut self, token: Token, now: Now) {
        if self.tokens.catch_up(token, now.date_micros) {
            self.window.outdate();
            self.save_state();
            self.tell_successors();
            self.update_gate(now.time);
        }
    }

    /// The files are to be under new names, so all is written again.
    pub fn files_moved(&mut self, now: Time) {
        self.journal.marked.clear();
        self.flush_journal(None);
        self.keep_all_holds();
        self.window.outdate();
        self.save_state();
        self.update_gate(now);
    }

    /// Whether some long holds of the last run have yet to be put back.
    pub fn is_restoring(&self) -> bool {
        !self.journal.unrestored.is_empty()
    }

    /// How many locks the journal follows.
    pub fn long_lock_count(&self) -> usize {
        self.journal.marked.len()
    }

    /// Has the state file written again.
    pub fn save_state(&mut self) {
        self.window.touch();
        self.schedule_disk();
    }

    pub(crate) fn schedule_disk(&mut self) {
        if self.window.is_dirty || self.journal.is_dirty() {
            self.schedule.add_at_once(Job::Save);
        }
    }

    /// All that has yet to go to the disk. `stop` is for a clean stop, and says whether the server
    /// has saved its data.
    pub fn disk_work(&mut self, stop: Option<bool>, clocks: Reading<'_>, now: Now) -> DiskWork {
        self.schedule.remove(Time::AT_ONCE, Job::Save);
        if stop.is_some() {
            self.window.touch();
        }
        let journal = self.journal.is_dirty().then(|| {
            (
                self.journal.batch,
                std::mem::take(&mut self.journal.clears),
                self.journal.take_frame(),
            )
        });
        let state = std::mem::take(&mut self.window.is_dirty)
            .then(|| (self.window.version, self.saved(stop, clocks, now)));
        DiskWork { state, journal }
    }

    fn saved(&self, stop: Option<bool>, clocks: Reading<'_>, now: Now) -> Saved {
        let (mut testament, cover) = (self.testament(now), self.window.wanted);
        // The window and the journal still have the evicted locks, and the data does not.
        testament.withheld.clear();
        let has_all = self.evictions.is_empty() && self.journal.unrestored.is_empty();
        let holds = self.table.hold_count() as u64;
        let data = match stop {
            _ if !self.is_primary => Data::Replicated,
            Some(is_saved) if has_all && (is_saved || holds == 0) => Data::Saved(holds),
            _ if has_all && self.has_synced_aof => Data::SyncedAof,
            _ if self.settings.protects() && self.journal.whole_from.is_none() => Data::Journaled,
            _ => Data::Unsynced,
        };
        let window = match data {
            Data::Saved(0) => 0,
            // With no protection, nothing has kept the window wide enough for a run that has it.
            _ if !self.settings.protects() => Settings::default().ordinary(),
            _ => cover.window.min(self.settings.ordinary()),
        };
        Saved {
            window,
            longest_lease: cover.longest_lease,
            ceiling: testament.token + cover.until.micros_since(now.time) + Tokens::UNSAVED_MICROS,
            testament,
            data,
            boot_id: clocks.boot_id.into(),
            monotonic_micros: clocks.time.0,
            wall_micros: clocks.wall_micros,
        }
    }

    /// The state file cannot be written at the start.
    pub fn disk_is_absent(&mut self, cause: &str) {
        (self.window.is_absent, self.window.failure) = (true, Some(cause.into()));
    }

    /// The disk has this version of the state file, or says why it cannot.
    pub fn state_synced(&mut self, result: Result<u64, Box<str>>, now: Time) {
        self.window.failure = result.as_ref().err().cloned();
        match result {
            Ok(version) => {
                self.window.is_absent = false;
                if version >= self.window.needed_version {
                    self.window.synced = self.window.wanted;
                }
                self.reach(Stage::StateFile, version);
            }
            Err(_) => self.break_promises_at(Stage::StateFile),
        }
        self.update_gate(now);
    }

    /// The disk has this batch of the journal, or says why it cannot.
    pub fn journal_synced(&mut self, result: Result<u64, Box<str>>) {
        self.journal.failure = result.as_ref().err().cloned();
        match result {
            Ok(batch) => {
                self.reach(Stage::Journal, batch);
                self.note_if_journal_is_whole();
            }
            Err(_) => self.break_promises_at(Stage::Journal),
        }
    }

    fn note_if_journal_is_whole(&mut self) {
        let synced = self.promises.reached[Stage::Journal as usize];
        if self.journal.whole_from.take_if(|batch| *batch <= synced).is_some() {
            self.save_state();
        }
    }

    /// Has the state file cover a promise of this length.
    pub(crate) fn widen_window(&mut self, span: Millis, now: Time) {
        self.window.widen(span.max(1), self.settings.ordinary(), now);
        self.schedule_disk();
        self.review_later(now);
    }

    fn review_later(&mut self, now: Time) {
        if self.window.review_due == Time::NEVER {
            self.schedule.move_to(&mut self.window.review_due, now.plus_ms(REVIEW), Job::Review);
        }
    }

    pub(crate) fn review(&mut self, now: Time) {
        self.window.review_due = Time::NEVER;
        let is_withholding = !self.evictions.is_empty() || !self.journal.unrestored.is_empty();
        if self.journal.marked.is_empty() && !is_withholding {
            self.flush_journal(None);
        }
        let has_holds = self.table.hold_count() > 0 || is_withholding;
        if self.window.review(has_holds, self.journal.has_entries, now) {
            self.review_later(now);
        }
        self.schedule_disk();
        self.update_gate(now);
    }

    /// One database or all were emptied, other than by loading the server's own files.
    pub fn flush_journal(&mut self, db: Option<u32>) {
        self.journal.flush(db);
        self.schedule_disk();
    }

    /// Makes sure that a restart has this hold, or waits it out.
    #[cold]
    pub(crate) fn keep(&mut self, id: LockId, owner: &[u8], hold: Hold, now: Now) {
        let span = hold.frees_at().ms_from(now.time);
        self.widen_window(span, now.time);
        if span > self.settings.ordinary() {
            if self.journal.marked.insert(id) {
                self.journal_hold(id, owner, hold, now);
            }
            self.journal.needed_batch = self.journal.batch;
            self.promises.long_batch = self.promises.open_batch;
        }
    }

    #[cold]
    pub(crate) fn journal_hold(&mut self, id: LockId, owner: &[u8], hold: Hold, now: Now) {
        if let Some(lock) = self.table.get(id).filter(|_| self.journal.marked.contains(&id)) {
            self.journal.put(lock.name(), lock.mode(), owner, hold, now);
            self.schedule_disk();
        }
    }

    /// The same for a lock that this server did not grant.
    pub(crate) fn keep_lock(&mut self, id: LockId, now: Now) {
        let Some(lock) = self.table.get(id).filter(|_| self.is_primary) else { return };
        let span = lock.last_end().ms_from(now.time);
        let ordinary = self.settings.ordinary();
        if span == 0 || (lock.hold_count() == 1 && self.journal.marked.contains(&id)) {
            return;
        }
        // The last part of a long lease must not widen the window.
        let longest = lock.holds().take(1).fold(span, |span, (_, hold)| span.max(hold.lease));
        if longest <= ordinary {
            return self.widen_window(span, now.time);
        }
        lock.holds()
            .for_each(|(owner, hold)| self.journal.put(lock.name(), lock.mode(), owner, hold, now));
        self.journal.marked.insert(id);
        (self.journal.needed_batch, self.promises.long_batch) =
            (self.journal.batch, self.promises.open_batch);
        self.widen_window(longest, now.time);
    }

    /// For holds that may have come unreported, or have become long.
    pub fn keep_all_holds(&mut self) {
        if self.table.hold_count() > 0 && self.settings.protects() {
            self.journal.whole_from = Some(u64::MAX);
            self.save_state();
            self.schedule.add_at_once(Job::KeepPage(0));
        }
    }

    pub(crate) fn keep_page(&mut self, page: usize, now: Now) {
        if let Some(ids) = self.table.ids_in(page) {
            for id in ids {
                self.keep_lock(id, now);
                if self.heir.has_old_dates {
                    self.moved.mark_undated(id, &mut self.schedule);
                }
            }
            self.schedule.add(now.time, Job::KeepPage(page + 1));
        } else {
            self.heir.has_old_dates = false;
            self.journal.whole_from = Some(self.journal.batch);
            self.note_if_journal_is_whole();
        }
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

    #[cold]
    fn restore_key(&mut self, key: usize) {
        let (name, now) = (self.name(key), self.now);
        for (_, record) in self.engine.journal.unrestored.remove(name).unwrap_or_default().values()
        {
            let Ok((mode, owner, hold)) = read_hold(record, now) else { continue };
            // The data may be older than the journal, or newer.
            let rival = self.lock(key).and_then(|lock| match (lock.mode(), mode) {
                (Mode::Shared, Mode::Shared) => lock.get(owner),
                _ => lock.holds_in_any_order().max_by_key(|rival| rival.token),
            });
            if rival.is_none_or(|it| {
                (it.token, it.frees_at()) <= (hold.token, hold.frees_at().plus_ms(1))
            }) {
                self.commit(key, Change::Put { mode, owner, hold });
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
