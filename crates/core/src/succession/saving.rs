//! What a running server has written to its files, for its next run.

use super::testament::Data;
use super::window::REVIEW;
use super::{Reading, Saved};
use crate::schedule::Job;
use crate::state::Tokens;
use crate::state::promises::Stage;
use crate::{Engine, Hold, LockId, Millis, Now, Settings, Time, Token};

/// For the disk, which reports to [`Engine::state_synced`] and [`Engine::journal_synced`].
#[derive(Default)]
pub struct DiskWork {
    /// With its version.
    pub state: Option<(u64, Saved)>,
    /// The number of the batch, whether to empty the journal first, and what to append.
    pub journal: Option<(u64, bool, Vec<u8>)>,
}

impl Engine {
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
        let is_journal_whole = self.journal.whole_from.is_none() && !self.moved.any_missing();
        let data = match stop {
            _ if !self.is_primary => Data::Replicated,
            Some(is_saved) if has_all && (is_saved || holds == 0) => Data::Saved(holds),
            _ if has_all && self.has_synced_aof => Data::SyncedAof,
            _ if self.settings.protects() && is_journal_whole => Data::Journaled,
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

    pub(super) fn review_later(&mut self, now: Time) {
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
        self.keep_for(hold.frees_at().ms_from(now.time), id, owner, hold, now);
    }

    /// Makes sure that a restart has this hold, however soon it ends.
    pub(crate) fn keep_as_long(&mut self, id: LockId, owner: &[u8], hold: Hold, now: Now) {
        let span = hold.frees_at().ms_from(now.time).max(self.shortest_long_lease());
        self.keep_for(span, id, owner, hold, now);
    }

    fn keep_for(&mut self, span: Millis, id: LockId, owner: &[u8], hold: Hold, now: Now) {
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
        let has_revoked =
            self.settings.protects() && lock.holds_in_any_order().any(|it| it.is_revoked());
        let longest = longest.max(if has_revoked { self.shortest_long_lease() } else { 0 });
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
