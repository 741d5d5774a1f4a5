//! Long-lived processes that run the load programs in `rivals`.
//!
//! A program's arguments are a library and a file, in which each holder of the hot lock adds one to
//! a count. It runs a round for each line of its input, and it ends at the first error.
//! A line is `PORT VARIANT own|hot WORKERS START MILLIS POOL`, with the start in Unix milliseconds.
//! The answer is `GRANTS_IN_TIME ALL_GRANTS LONGEST_WAIT_NANOS`.

use dlock_harness::project_root;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tempfile::NamedTempFile;

/// Time for every process to hand the round to its workers.
const LEAD: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Java,
    Go,
    Node,
    Python,
}

impl Language {
    fn folder(self) -> PathBuf {
        project_root().join("tools/bench/rivals").join(format!("{self:?}").to_lowercase())
    }

    /// Builds the client and the load program, or says why it could not.
    pub fn build(self) -> Result<(), String> {
        let made = Command::new("make").arg("-C").arg(self.folder()).arg("build").output();
        let made = made.map_err(|error| format!("make: {error}"))?;
        let said = || String::from_utf8_lossy(&[&made.stdout[..], &made.stderr].concat()).into();
        made.status.success().then_some(()).ok_or_else(said)
    }

    fn command(self, library: &str) -> Command {
        let (program, words): (PathBuf, &[&str]) = match self {
            // A fixed heap does not grow or shrink during a round.
            Self::Java => {
                ("java".into(), &["-Xms256m", "-Xmx256m", "-XX:+UseParallelGC", "bench.Load"])
            }
            Self::Go => (project_root().join("target/rivals/go-load"), &[]),
            Self::Node => ("node".into(), &["load.js"]),
            Self::Python => (project_root().join("target/venv/bin/python"), &["load.py"]),
        };
        let mut command = Command::new(program);
        command.current_dir(self.folder()).args(words).arg(library);
        // Each side gets only its own jars, and so the version of Netty that it asks for.
        let client = "../../../../clients/java/target";
        match library {
            "redisson" => command.env("CLASSPATH", "target/classes:target/lib/*"),
            "lettuce" | "jedis" => {
                command.env("CLASSPATH", format!("target/classes:{client}/classes:{client}/lib/*"))
            }
            "etcd" => command.envs([crate::etcd::GOGC]),
            _ => &mut command,
        };
        command
    }
}

#[derive(Clone, Copy)]
pub struct Round {
    pub port: u16,
    /// How many connections Redisson keeps to that port.
    pub pool: usize,
    /// Which of the library's locks.
    pub variant: &'static str,
    /// All workers want one lock. Otherwise each has its own.
    pub is_hot: bool,
    pub processes: usize,
    /// Threads, goroutines or tasks.
    pub workers_each: usize,
    pub time: Duration,
}

pub struct Outcome {
    pub per_second: f64,
    pub longest_wait: Duration,
}

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Process {
    fn answer(&mut self) -> [u64; 3] {
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("reading from a load program");
        let numbers: Vec<_> = line.split_whitespace().flat_map(str::parse).collect();
        numbers.try_into().unwrap_or_else(|_| panic!("the load program failed: {line:?}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The processes of one library.
pub struct Fleet {
    processes: Vec<Process>,
    guard: NamedTempFile,
    hot_grants: u64,
}

impl Fleet {
    pub fn start(language: Language, library: &str, size: usize) -> Self {
        let guard = NamedTempFile::with_prefix("dlock-bench-").expect("a temporary file");
        guard.as_file().set_len(8).expect("making room for the count");
        let start = |_| {
            let mut command = language.command(library);
            command.arg(guard.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.spawn().expect("starting a load program");
            let answers = BufReader::new(child.stdout.take().expect("a pipe"));
            Process { child, answers }
        };
        Self { processes: (0..size).map(start).collect(), guard, hot_grants: 0 }
    }

    /// Panics if a lock fails, or lets two workers in.
    pub fn run(&mut self, round: Round) -> Outcome {
        let Round { port, pool, variant, workers_each, time, .. } = round;
        let keys = if round.is_hot { "hot" } else { "own" };
        let start = (SystemTime::now() + LEAD).duration_since(UNIX_EPOCH).expect("the time");
        let (start, millis) = (start.as_millis(), time.as_millis());
        let line = format!("{port} {variant} {keys} {workers_each} {start} {millis} {pool}\n");
        let processes = &mut self.processes[..round.processes];
        for process in processes.iter_mut() {
            let input = process.child.stdin.as_mut().expect("a pipe");
            input.write_all(line.as_bytes()).expect("writing to a load program");
        }
        let (mut grants, mut longest_wait) = (0, 0);
        for [in_time, all, wait] in processes.iter_mut().map(Process::answer) {
            grants += in_time;
            longest_wait = longest_wait.max(wait);
            self.hot_grants += if round.is_hot { all } else { 0 };
        }
        let counted = fs::read(&self.guard).expect("reading the count");
        assert_eq!(counted, self.hot_grants.to_le_bytes(), "each holder must have counted once");
        Outcome {
            per_second: grants as f64 / time.as_secs_f64(),
            longest_wait: Duration::from_nanos(longest_wait),
        }
    }
}
