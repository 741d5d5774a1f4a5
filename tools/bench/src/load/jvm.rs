//! Long-lived JVMs that run the load program in rivals/java.

use dlock_harness::project_root;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs, process};

/// Time for every JVM to hand the round to its threads.
const LEAD: Duration = Duration::from_millis(30);

fn program() -> PathBuf {
    project_root().join("tools/bench/rivals/java")
}

/// Builds the client and the load program, or says why it could not.
pub fn build() -> Result<(), String> {
    let made = Command::new("make").arg("-C").arg(program()).arg("build").output();
    let made = made.map_err(|error| format!("make: {error}"))?;
    let said = || String::from_utf8_lossy(&[&made.stdout[..], &made.stderr].concat()).into_owned();
    made.status.success().then_some(()).ok_or_else(said)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Lettuce,
    Jedis,
    Redisson,
}

impl Library {
    fn word(self) -> &'static str {
        match self {
            Self::Lettuce => "lettuce",
            Self::Jedis => "jedis",
            Self::Redisson => "redisson",
        }
    }

    /// Each side gets only its own jars, and so the version of Netty that it asks for.
    fn class_path(self) -> String {
        let (own, client) = (program().join("target"), project_root().join("clients/java/target"));
        let (own, client) = (own.display(), client.display());
        match self {
            Self::Redisson => format!("{own}/classes:{own}/lib/*"),
            _ => format!("{own}/classes:{client}/classes:{client}/lib/*"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Round {
    pub port: u16,
    /// How many connections Redisson keeps to that port.
    pub pool: usize,
    pub is_fair: bool,
    /// All threads want one lock. Otherwise each has its own.
    pub is_hot: bool,
    pub jvms: usize,
    pub threads_each: usize,
    pub time: Duration,
}

pub struct Outcome {
    pub per_second: f64,
    pub longest_wait: Duration,
}

struct Jvm {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Jvm {
    fn answer(&mut self) -> [u64; 3] {
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("reading from a JVM");
        let numbers: Vec<_> = line.split_whitespace().flat_map(str::parse).collect();
        numbers.try_into().unwrap_or_else(|_| panic!("the Java load failed: {line:?}"))
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The JVMs of one library.
pub struct Fleet {
    jvms: Vec<Jvm>,
    /// The file in which the holders of the hot lock count.
    guard: PathBuf,
    hot_grants: u64,
}

impl Fleet {
    pub fn start(library: Library, size: usize) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("dlock-bench-{}-{}", process::id(), STARTED.fetch_add(1, Relaxed));
        let guard = env::temp_dir().join(name);
        let created = fs::File::create_new(&guard).and_then(|file| file.set_len(8));
        created.expect("creating the count's file");
        let start = |_| {
            let mut java = Command::new("java");
            // A fixed heap does not grow or shrink during a round.
            java.args(["-Xms256m", "-Xmx256m", "-XX:+UseParallelGC", "-cp", &library.class_path()]);
            java.args(["bench.Load", library.word()]).arg(&guard);
            let mut child =
                java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("java");
            let answers = BufReader::new(child.stdout.take().expect("a pipe"));
            Jvm { child, answers }
        };
        Self { jvms: (0..size).map(start).collect(), guard, hot_grants: 0 }
    }

    pub fn size(&self) -> usize {
        self.jvms.len()
    }

    /// Panics if a lock fails, or lets two threads in.
    pub fn run(&mut self, round: Round) -> Outcome {
        let Round { port, pool, threads_each, time, .. } = round;
        let kind = if round.is_fair { "fair" } else { "plain" };
        let keys = if round.is_hot { "hot" } else { "own" };
        let start = (SystemTime::now() + LEAD).duration_since(UNIX_EPOCH).expect("the time");
        let (start, millis) = (start.as_millis(), time.as_millis());
        let line = format!("{port} {kind} {keys} {threads_each} {start} {millis} {pool}\n");
        let jvms = &mut self.jvms[..round.jvms];
        for jvm in jvms.iter_mut() {
            let input = jvm.child.stdin.as_mut().expect("a pipe");
            input.write_all(line.as_bytes()).expect("writing to a JVM");
        }
        let (mut grants, mut longest_wait) = (0, 0);
        for [in_time, all, wait] in jvms.iter_mut().map(Jvm::answer) {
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

impl Drop for Fleet {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.guard);
    }
}
