//! Keeps a failover's grace through a restart, in a small file in the server's folder.
//!
//! It cannot go in the RDB: on Redis 7.0, a module that ever saves such data makes every RDB need it.

use super::clock;
use super::state::state;
use crate::ffi::{log_notice, log_warning, server_info};
use dlock_core::{KeptGrace, Millis, Now};
use std::fs::{self, File};
use std::io::{self, Write};

/// With the port, since several servers may share a folder.
fn path() -> String {
    format!("dlock-grace-{}", server_info(c"server", c"tcp_port").unwrap_or_default())
}

pub fn load() {
    let (path, now) = (path(), clock::now());
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return,
        text => text.unwrap_or_default(),
    };
    let mut state = state();
    let (left, awaits_quorum) = parse(&text, now).unwrap_or_else(|| {
        log_warning(&format!("{path} cannot be read, so a full failover grace starts"));
        (state.engine.settings().failover_grace, true)
    });
    let kept = KeptGrace { ends_at: now.time.plus_ms(left), awaits_quorum };
    state.engine.resume_grace(kept, now.time);
    state.saved_grace = Some(kept);
    log_notice(&format!("a grace was running at the last stop, and has {left} ms left"));
}

fn parse(text: &str, now: Now) -> Option<(Millis, bool)> {
    let mut words = text.split_whitespace();
    let (written_at, left): (Millis, Millis) =
        (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let passed = (now.wall_micros / 1_000).saturating_sub(written_at + 1);
    Some((left.saturating_sub(passed), words.next()?.parse().ok()?))
}

/// Brings the file and the log up to date. Call it soon after anything that can change the grace,
/// and at once after anything that can lengthen it.
pub fn save() {
    let now = clock::now();
    let kept = state().engine.kept_grace(now.time);
    if std::mem::replace(&mut state().saved_grace, kept) == kept {
        return;
    }
    let path = path();
    let result = match kept {
        Some(kept) => write(&path, kept, now),
        None => {
            log_notice("the grace has ended");
            fs::remove_file(&path)
        }
    };
    if let Err(error) = result {
        log_warning(&format!(
            "{path} cannot be changed, so a restart may get the grace wrong: {error}"
        ));
    }
}

/// A crash half way leaves a file that cannot be read, which means a full grace.
fn write(path: &str, kept: KeptGrace, now: Now) -> io::Result<()> {
    let (written_at, left) = (now.wall_micros / 1_000, kept.ends_at.ms_from(now.time));
    let mut file = File::create(path)?;
    file.write_all(format!("{written_at} {left} {}\n", kept.awaits_quorum).as_bytes())?;
    file.sync_all()?;
    File::open(".")?.sync_all()
}
