//! The module's two files in the server's `dir`. docs/format.md lays them out.

use dlock_core::Now;
use dlock_core::codec::Damage;
use dlock_core::succession::KeptHolds;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The state file is never shorter, so that it can be overwritten on a full disk.
const STATE_BYTES: usize = 4_096;

const JOURNAL_MAGIC: &[u8; 8] = b"DLOCKJ1\n";
const JOURNAL_HEAD_BYTES: usize = 24;
/// A journal may grow to this, and to this many times the size of its live holds.
const SMALL_JOURNAL: u64 = 256 << 10;
const GROWTH: u64 = 3;

pub fn state_path(stem: &Path) -> PathBuf {
    stem.with_extension("state")
}

pub fn journal_path(stem: &Path) -> PathBuf {
    stem.with_extension("holds")
}

pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// Finds out whether a new file can be made. It syncs nothing.
pub fn try_dir(stem: &Path) -> io::Result<()> {
    let trial = stem.with_extension("trial");
    fs::write(&trial, [0; STATE_BYTES]).and(fs::remove_file(&trial))
}

/// Finds out whether the state file can be written, without a change to it.
pub fn try_state(stem: &Path) -> io::Result<()> {
    match File::options().write(true).open(state_path(stem)) {
        Err(error) if error.kind() == ErrorKind::NotFound => try_dir(stem),
        file => file.map(drop),
    }
}

/// A crash half way leaves a file that cannot be read, which means a full grace.
pub fn write_state(stem: &Path, mut bytes: Vec<u8>) -> io::Result<()> {
    bytes.resize(bytes.len().max(STATE_BYTES), 0);
    match File::options().write(true).open(state_path(stem)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            replace(&state_path(stem), |file| file.write_all_at(&bytes, 0)).map(drop)
        }
        file => file.and_then(|file| file.write_all_at(&bytes, 0).and_then(|()| file.sync_data())),
    }
}

/// Makes a file that is either whole or not there, whenever a crash comes.
fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<File> {
    let draft = path.with_extension("tmp");
    let file = File::create(&draft)?;
    fill(&file).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    fs::rename(&draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()?;
    Ok(file)
}

/// The head says how much of the file is known to be synced.
fn journal_head(length: u64) -> Vec<u8> {
    [*JOURNAL_MAGIC, length.to_le_bytes(), (!length).to_le_bytes()].concat()
}

/// Returns all that can be read. The rest is damage, unless it lies past the synced part, where a
/// crash may have torn entries that nobody was told of. `Ok` has the length of that part.
pub fn parse_journal(bytes: &[u8], now: Now) -> (KeptHolds, Result<usize, Damage>) {
    let mut holds = KeptHolds::default();
    let Some((head, mut frames)) = bytes.split_at_checked(JOURNAL_HEAD_BYTES) else {
        return (holds, Err(Damage::CutShort));
    };
    let synced = u64::from_le_bytes(head[8..16].try_into().expect("eight bytes"));
    let result = holds.read(&mut frames, now);
    let result = match (bytes.len() - frames.len()) as u64 {
        _ if head != journal_head(synced) => {
            Err(Damage::Invalid("head, perhaps of a newer release"))
        }
        read if read < synced => result.and(Err(Damage::CutShort)),
        _ => Ok(frames.len()),
    };
    (holds, result)
}

#[derive(Default)]
pub struct Journal {
    /// `None` until the first entries of this run, or since it was emptied.
    file: Option<File>,
    length: u64,
    /// Its length when it was last rewritten, and the locks that it had then.
    compacted: (u64, usize),
}

impl Journal {
    pub fn clear(&mut self, stem: &Path) -> io::Result<()> {
        self.file = None;
        match fs::remove_file(journal_path(stem)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    pub fn append(&mut self, stem: &Path, frames: &[u8], now: Now) -> io::Result<()> {
        if self.file.is_none() {
            self.rewrite(stem, 0, now)?;
        }
        let file = self.file.as_ref().expect("it has just been opened");
        file.write_all_at(frames, self.length)?;
        file.sync_data()?;
        self.length += frames.len() as u64;
        Ok(())
    }

    /// It needs no sync, since it may only be late. To do it for each batch would slow the next.
    pub fn mark_synced(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.write_all_at(&journal_head(self.length), 0))
    }

    /// `locks` is how many it has now.
    pub fn compact_if_large(&mut self, stem: &Path, locks: usize, now: Now) -> io::Result<()> {
        let (length, locks_then) = self.compacted;
        let live =
            if locks < locks_then { length / locks_then as u64 * locks as u64 } else { length };
        if self.file.is_none() || self.length <= SMALL_JOURNAL.max(GROWTH * live) {
            return Ok(());
        }
        // If this fails, it is not tried again at once.
        self.compacted = (self.length, locks);
        self.rewrite(stem, locks, now)
    }

    fn rewrite(&mut self, stem: &Path, locks: usize, now: Now) -> io::Result<()> {
        let path = journal_path(stem);
        let old = read(&path)?.map(|bytes| parse_journal(&bytes, now));
        if let Some((_, Err(_))) = old {
            fs::copy(&path, stem.with_extension("holds.unreadable"))?;
        }
        // After a failure, it is not known which file has the name.
        self.file = None;
        let mut length = JOURNAL_HEAD_BYTES as u64;
        let file = replace(&path, |file| {
            let mut out = BufWriter::new(file);
            out.write_all(&journal_head(0))?;
            for frame in old.iter().flat_map(|(holds, _)| holds.frames()) {
                out.write_all(&frame)?;
                length += frame.len() as u64;
            }
            out.flush()?;
            file.write_all_at(&journal_head(length), 0)
        })?;
        (self.file, self.length, self.compacted) = (Some(file), length, (length, locks));
        Ok(())
    }
}
