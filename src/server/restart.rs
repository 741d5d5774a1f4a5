//! Reading the module's files when the server starts, and having them written while it runs.

use super::disk::{Disk, Request, cannot_write};
use super::state::{State, state};
use super::{clock, files};
use crate::ffi::{Context, log_warning, server_info};
use dlock_core::succession::{Found, KeptHolds, Saved, Wire};
use dlock_core::{Millis, Now};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// With the port, since several servers may share a folder.
fn stem() -> PathBuf {
    std::env::current_dir().unwrap_or_default().join(format!("dlock-{}", port()))
}

fn port() -> String {
    server_info(c"server", c"tcp_port").unwrap_or_default()
}

/// The last step of loading the module, before the server loads its data.
pub fn resume(context: &Context) -> Result<(), String> {
    let (stem, clocks, flags) = (stem(), clock::reading(), context.flags());
    let saved = read_state(&files::state_path(&stem));
    let date_micros = match &saved {
        Found::Whole(saved) => saved.date(clocks),
        _ => clocks.wall_micros,
    };
    let now = Now { time: clocks.time, date_micros };
    clock::set_date(now);
    let journal = read_journal(&files::journal_path(&stem), now);
    let old_grace_path = PathBuf::from(format!("dlock-grace-{}", port()));
    let old_grace = read_old_grace(&old_grace_path);
    let state = &mut *state();
    state.engine.start_as(flags.is_primary(), flags.is_cluster());
    if let Err(error) = files::try_state(&stem) {
        let cause = cannot_write(&files::state_path(&stem), &error);
        log_warning(&format!("{cause}, so each start has a grace, and long leases are refused"));
        state.engine.disk_is_absent(&cause);
        state.disk_failures[0] = Some(cause);
    }
    state.engine.resume(saved, journal, clocks, now);
    if let Some(left) = old_grace {
        state.engine.resume_grace(left.unwrap_or(state.engine.settings().failover_grace), now.time);
        state.old_grace_file = Some(old_grace_path);
    }
    let disk = Disk::start(|| take_reports(&mut self::state(), false));
    (state.disk, state.stem) = (Some(disk.map_err(|error| format!("no thread: {error}"))?), stem);
    Ok(())
}

fn unreadable(path: &Path, cause: impl Display, outcome: &str) {
    log_warning(&format!("{} cannot be read, so {outcome}: {cause}", path.display()));
}

fn read_state(path: &Path) -> Found<Saved> {
    let saved = files::read(path).map_err(|error| error.to_string()).and_then(|bytes| {
        bytes.map(|it| Saved::decode(&it)).transpose().map_err(|damage| damage.to_string())
    });
    match saved {
        Ok(saved) => saved.map_or(Found::Nothing, Found::Whole),
        Err(cause) => {
            unreadable(path, cause, "a full grace starts");
            Found::Damaged(None)
        }
    }
}

fn read_journal(path: &Path, now: Now) -> Found<KeptHolds> {
    let (holds, cause) = match files::read(path)
        .map(|it| it.map(|it| files::parse_journal(&it, now)))
    {
        Ok(None) => return Found::Nothing,
        Ok(Some((holds, Ok(0)))) => return Found::Whole(holds),
        Ok(Some((holds, Ok(torn)))) => {
            let path = path.display();
            log_warning(&format!("{path} ends in {torn} torn bytes, which held no promised lock"));
            return Found::Whole(holds);
        }
        Ok(Some((holds, Err(damage)))) => (holds, damage.to_string()),
        Err(error) => (KeptHolds::default(), error.to_string()),
    };
    let outcome = "nothing is granted until every long lease has ended or you send DLOCK.GRACE END";
    unreadable(path, cause, outcome);
    Found::Damaged(Some(holds))
}

/// The time left in release 0.2.0's file, if there is one. The inner `None` means a full grace.
fn read_old_grace(path: &Path) -> Option<Option<Millis>> {
    let bytes = files::read(path).transpose()?.unwrap_or_default();
    let words: Vec<_> = str::from_utf8(&bytes).unwrap_or_default().split_whitespace().collect();
    let [written_at, left, "false"] = words[..] else { return Some(None) };
    let (written_at, left) = (written_at.parse::<Millis>().ok(), left.parse::<Millis>().ok());
    let now = clock::reading().wall_micros / 1_000;
    Some(written_at.zip(left).map(|(at, left)| left.saturating_sub(now.saturating_sub(at))))
}

/// After `CONFIG SET`, which can change `dir` and `port`.
pub fn follow_dir() {
    let (stem, state) = (stem(), &mut *state());
    if std::mem::replace(&mut state.stem, stem) != state.stem {
        state.engine.files_moved(clock::time());
    }
}

/// Hands the engine's changes to the disk.
pub fn save(state: &mut State, stop: Option<bool>) {
    let work = state.engine.disk_work(stop, clock::reading(), clock::now());
    let (stem, long_locks) = (state.stem.clone(), state.engine.long_lock_count());
    if let Some(disk) = &mut state.disk {
        disk.send(Request { work, stem, long_locks });
    }
}

/// The same, and it waits for the disk. `stop` is as for [`dlock_core::Engine::disk_work`].
pub fn save_now(state: &mut State, stop: Option<bool>) {
    save(state, stop);
    take_reports(state, true);
}

fn take_reports(state: &mut State, waits: bool) {
    while let Some(report) = state.disk.as_mut().and_then(|disk| disk.next_report(waits)) {
        for (result, known) in
            [&report.state, &report.journal].into_iter().zip(&mut state.disk_failures)
        {
            let Some(failure) = result.clone().map(Result::err) else { continue };
            if let Some(cause) = failure.as_ref().filter(|_| failure != *known) {
                log_warning(&format!("{cause}, so leases that a restart could lose are refused"));
            }
            *known = failure;
        }
        if let Some(path) = state.old_grace_file.take_if(|_| matches!(report.state, Some(Ok(_)))) {
            // The state file has that grace now.
            let _ = std::fs::remove_file(path);
        }
        report.state.into_iter().for_each(|it| state.engine.state_synced(it, clock::time()));
        report.journal.into_iter().for_each(|it| state.engine.journal_synced(it));
    }
    if !waits {
        state.send_kept();
    }
}
