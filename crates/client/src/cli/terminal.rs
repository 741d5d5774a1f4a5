//! The controlling terminal. The command has a process group of its own, and only the group in
//! the foreground may read the terminal.

use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Self> {
        File::open("/dev/tty").ok().map(Self)
    }

    /// The terminal, if the command should have it from the start. In a pipeline it gets it only
    /// once it needs it, as that takes it from the others, such as a pager.
    pub fn for_interactive_command(&self) -> Option<OwnedFd> {
        let is_alone = io::stdin().is_terminal() && io::stdout().is_terminal();
        self.0.try_clone().ok().filter(|_| is_alone && self.is_with(getpgrp())).map(OwnedFd::from)
    }

    pub fn is_with(&self, group: Pid) -> bool {
        tcgetpgrp(&self.0) == Ok(group)
    }

    /// Hands the terminal on, if `from` has it. SIGTTOU must be blocked.
    pub fn pass(&self, from: Pid, to: Pid) -> bool {
        self.is_with(from) && tcsetpgrp(&self.0, to).is_ok()
    }

    pub fn take_back(&self) {
        let _ = tcsetpgrp(&self.0, getpgrp());
    }
}
