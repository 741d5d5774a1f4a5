//! Jobs of release 0.2.0 that must not notice an upgrade. Clients are upgraded after the servers.

use crate::clients::support::{KEY, Process};
use crate::releases::V0_2;
use dlock_harness::wait_until;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// In a cluster of two shards, each has one of these.
const TAGS: [&str; 2] = ["a", "b"];
/// Takes turns on the lock `$2` for as long as the folder `$1` has no file `done`. A second holder
/// would fail at `mkdir`.
const WORKER: &str = r#"cd "$1"; for turn in $(seq 10000); do [ -e done ] && exit
  "$0" run --lease 10m $2 -c "mkdir $2.held && printenv DLOCK_TOKEN >>$2 && rmdir $2.held" || exit
  sleep 0.05; done"#;

pub struct Load {
    programs: Vec<Process>,
    folder: TempDir,
}

impl Load {
    /// A leader on [`KEY`], a long hold for each tag, and two workers on each of two locks.
    pub fn start(url: &str) -> Self {
        let (folder, program) = (TempDir::new().unwrap(), V0_2.path("dlock"));
        let mut programs = Vec::new();
        for (key, lease) in [(KEY, "30s"), ("{a}held", "10m"), ("{b}held", "10m")] {
            let mut run = Command::new(&program);
            run.args(["run", "--url", url, "--lease", lease, key, "sh", "-c", "echo ready; cat"]);
            let holder = Process::start(&mut run);
            holder.await_text("out", "ready");
            programs.push(holder);
        }
        for tag in TAGS.repeat(2) {
            let mut shell = Command::new("sh");
            shell.args(["-c", WORKER]).arg(&program).arg(folder.path()).arg(tag);
            programs.push(Process::start(shell.env("DLOCK_URL", url).env("SHELL", "/bin/sh")));
        }
        let load = Self { programs, folder };
        load.await_grants();
        load
    }

    /// Waits until each contested lock has changed hands a few times.
    #[track_caller]
    pub fn await_grants(&self) {
        for tag in TAGS {
            let before = self.tokens(tag).len();
            wait_until("more grants", || self.tokens(tag).len() > before + 5);
        }
    }

    /// Checks that every hold has lasted, and that the tokens have risen.
    pub fn finish(mut self) {
        self.await_grants();
        fs::write(self.folder.path().join("done"), "").unwrap();
        for program in &mut self.programs {
            program.close_input();
            program.exits(0, "");
            assert_eq!(program.read("err"), "");
        }
        assert!(TAGS.iter().all(|tag| self.tokens(tag).is_sorted_by(|first, next| first < next)));
    }

    fn tokens(&self, tag: &str) -> Vec<u64> {
        let lines = fs::read_to_string(self.folder.path().join(tag)).unwrap_or_default();
        lines.lines().map(|token| token.parse().unwrap()).collect()
    }
}
