//! The thread that writes the module's files, so that the event loop does not wait for them.
//!
//! Whatever arrives during one sync shares the next.

use super::clock;
use super::files::{self, Journal};
use crate::ffi::{self, guard};
use dlock_core::succession::{DiskWork, Wire};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

const RETRY: Duration = Duration::from_secs(1);

pub struct Request {
    pub work: DiskWork,
    /// The files' path, but for their endings.
    pub stem: PathBuf,
    pub long_locks: usize,
}

/// For each file that was tried, the version or batch that it now has, or why it does not.
#[derive(Default)]
pub struct Report {
    requests: usize,
    pub state: Option<Result<u64, Box<str>>>,
    pub journal: Option<Result<u64, Box<str>>>,
}

pub struct Disk {
    requests: Sender<Request>,
    reports: Receiver<Report>,
    unanswered: usize,
}

impl Disk {
    /// `on_report` is called on the main thread.
    pub fn start(on_report: fn()) -> io::Result<Self> {
        let ((requests, inbox), (outbox, reports)) = (channel(), channel());
        let report = move |report| {
            // The receiver lasts as long as the process.
            let _ = outbox.send(report);
            ffi::run_on_main_thread(on_report);
        };
        let thread = std::thread::Builder::new().name("dlock_disk".into());
        thread.spawn(move || guard(|| serve(&inbox, report)))?;
        Ok(Self { requests, reports, unanswered: 0 })
    }

    pub fn send(&mut self, request: Request) {
        self.unanswered += usize::from(self.requests.send(request).is_ok());
    }

    /// With `waits`, it is `None` only when every request has been answered.
    pub fn next_report(&mut self, waits: bool) -> Option<Report> {
        let report = match waits && self.unanswered > 0 {
            true => self.reports.recv().ok(),
            false => self.reports.try_recv().ok(),
        };
        report.inspect(|report| self.unanswered -= report.requests)
    }
}

/// What has not reached the disk.
#[derive(Default)]
struct Backlog {
    state: Option<(u64, Vec<u8>)>,
    batch: Option<u64>,
    clears: bool,
    frames: Vec<u8>,
    stem: PathBuf,
    long_locks: usize,
}

impl Backlog {
    fn add(&mut self, Request { work, stem, long_locks }: Request) {
        (self.stem, self.long_locks) = (stem, long_locks);
        if let Some((version, saved)) = work.state {
            self.state = Some((version, saved.encode()));
        }
        if let Some((batch, clears, frames)) = work.journal {
            if clears {
                (self.clears, self.frames) = (true, Vec::new());
            }
            self.frames.extend(frames);
            self.batch = Some(batch);
        }
    }

    fn write_journal(&mut self, journal: &mut Journal) -> io::Result<()> {
        if self.clears {
            journal.clear(&self.stem)?;
            self.clears = false;
        }
        if !self.frames.is_empty() {
            journal.append(&self.stem, &self.frames, clock::now())?;
        }
        (self.batch, self.frames) = (None, Vec::new());
        Ok(())
    }
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Box<str> {
    let name = path.file_name().unwrap_or_default().display();
    format!("{name} cannot be written ({error})").into()
}

fn serve(inbox: &Receiver<Request>, send: impl Fn(Report)) {
    let (mut backlog, mut journal, mut next) = (Backlog::default(), Journal::default(), None);
    loop {
        let has_failed = backlog.state.is_some() || backlog.batch.is_some();
        let first = match next
            .take()
            .map_or_else(|| inbox.recv_timeout(if has_failed { RETRY } else { Duration::MAX }), Ok)
        {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        let requests = first.into_iter().chain(inbox.try_iter()).map(|it| backlog.add(it)).count();
        let state = backlog.state.clone().map(|(version, bytes)| {
            let result = files::write_state(&backlog.stem, bytes).map(|()| version);
            backlog.state.take_if(|_| result.is_ok());
            result.map_err(|error| cannot_write(&files::state_path(&backlog.stem), &error))
        });
        let appended = backlog.batch.map(|batch| {
            backlog.write_journal(&mut journal)?;
            next = inbox.try_recv().ok();
            next.is_none().then(|| journal.mark_synced()).transpose().map(|_| batch)
        });
        let failure = |error| cannot_write(&files::journal_path(&backlog.stem), &error);
        send(Report { requests, state, journal: appended.map(|it| it.map_err(failure)) });
        // The next append reports a failure that lasts.
        let _ = journal.compact_if_large(&backlog.stem, backlog.long_locks, clock::now());
    }
}
