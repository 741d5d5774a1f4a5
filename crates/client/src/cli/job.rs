//! The command's process group.

use super::ffi;
use super::keeper::Keeper;
use super::terminal::Terminal;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpgrp};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

pub struct Job {
    /// The command's process id, which is also its group's.
    pub group: Pid,
    terminal: Option<Terminal>,
    /// It is stopped until it gets the terminal.
    wants_terminal: bool,
    /// How the command itself ended, once it is reaped.
    pub ending: Option<ExitStatus>,
}

impl Job {
    /// `mask` is the signal mask that the command is to start with.
    pub fn start(mut command: Command, keeper: &Keeper, mask: SigSet) -> io::Result<Self> {
        // Orphans come to us, since zombies that nobody reaps would look like a live group.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let terminal = Terminal::open();
        let loan = terminal.as_ref().and_then(Terminal::for_interactive_command);
        let lent = terminal.as_ref().filter(|_| loan.is_some());
        ffi::prepare_child(command.process_group(0), keeper.line()?, loan, mask);
        let child = command.spawn().inspect_err(|_| lent.map_or((), Terminal::take_back))?;
        let group = Pid::from_raw(child.id() as i32);
        Ok(Self { group, terminal, wants_terminal: false, ending: None })
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(self.group, signal);
        // A stopped process would not act on it.
        if matches!(signal, Signal::SIGTERM | Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT) {
            let _ = killpg(self.group, Signal::SIGCONT);
        }
    }

    pub fn is_gone(&self) -> bool {
        self.ending.is_some() && killpg(self.group, None).is_err()
    }

    /// Reaps what has ended, and resumes what the terminal has stopped.
    pub fn tend(&mut self) {
        while let Some((pid, status)) = ffi::next_child_event() {
            match status.stopped_signal().map(Signal::try_from) {
                _ if pid != self.group => {}
                None => self.ending = Some(status),
                Some(Ok(Signal::SIGTTIN | Signal::SIGTTOU)) => self.wants_terminal = true,
                // To give the shell its prompt back we would have to stop too, and lose the lock.
                Some(Ok(Signal::SIGTSTP)) => self.signal(Signal::SIGCONT),
                Some(_) => {}
            }
        }
        let lend = |terminal: &Terminal| terminal.pass(getpgrp(), self.group);
        if self.wants_terminal && self.terminal.as_ref().is_some_and(lend) {
            self.wants_terminal = false;
            self.signal(Signal::SIGCONT);
        }
    }

    /// Takes the terminal back. True if the command had it.
    pub fn reclaim_terminal(&self) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| terminal.pass(self.group, getpgrp()))
    }
}
