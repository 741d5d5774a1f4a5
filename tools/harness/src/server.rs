//! One server process in a throwaway folder.

use crate::built::{built_library, module_path};
use crate::port::Port;
use crate::{Conn, wait_for, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, thread};
use tempfile::TempDir;

/// What a crash of the server, a panic of the module or a valgrind error leaves in the log.
const CRASH_MARKS: [&str; 4] =
    ["BUG REPORT START", "<dlock> panic", "== CRITICAL ==", "VALGRIND-ERROR"];

const BASE_CONFIG: &str = "bind 127.0.0.1
save \"\"
enable-debug-command yes
enable-module-command yes
repl-diskless-sync-delay 0
";

fn words(variable: &str) -> Vec<String> {
    env::var(variable).unwrap_or_default().split_whitespace().map(String::from).collect()
}

fn source_of(port: u16) -> Ipv4Addr {
    let [high, low] = port.to_be_bytes();
    Ipv4Addr::new(127, 1, high, low)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flavor {
    /// With the major and minor version.
    Redis(u32, u32),
    Valkey(u32, u32),
}

#[derive(Clone)]
pub struct Builder {
    wrapper: Vec<String>,
    binary: PathBuf,
    config: String,
    files: Vec<(PathBuf, Vec<u8>)>,
    module: bool,
    own_source: bool,
    bare: bool,
    clock_shift_ms: Option<i64>,
    pub(crate) sentinel: bool,
    pub(crate) cluster: bool,
}

impl Builder {
    /// Adds a line to the server's configuration file.
    pub fn config(mut self, line: &str) -> Self {
        self.config += line;
        self.config.push('\n');
        self
    }

    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = path.into();
        self
    }

    /// Puts these words before the binary, in place of `REDIS_WRAPPER`.
    pub fn wrapper(mut self, words: &[&str]) -> Self {
        self.wrapper = words.iter().map(|&word| word.into()).collect();
        self
    }

    pub fn without_module(mut self) -> Self {
        self.module = false;
        self
    }

    /// Dials out from [`Server::source`], by which a firewall can tell servers apart. Linux only.
    pub fn own_source(mut self) -> Self {
        self.own_source = true;
        self
    }

    /// Leaves out the lines that make tests quick and observable, so the server's defaults apply.
    pub fn bare(mut self) -> Self {
        self.bare = true;
        self
    }

    /// Starts as a Sentinel, with no line but the caller's.
    pub fn in_sentinel_mode(mut self) -> Self {
        self.sentinel = true;
        self.without_module()
    }

    /// Puts a file, such as `dump.rdb`, in the server's folder before it starts.
    pub fn file(mut self, name: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), content.into()));
        self
    }

    /// Starts with the wall clock shifted, and allows [`Server::shift_clock`].
    pub fn clock_shift_ms(mut self, shift: i64) -> Self {
        self.clock_shift_ms = Some(shift);
        self
    }

    #[track_caller]
    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// Starts a replica of whatever answers on `port`, and waits for its first sync.
    #[track_caller]
    pub fn start_replica_of(self, port: u16) -> Server {
        let replica = self.config(&format!("replicaof 127.0.0.1 {port}")).start();
        replica.wait_for_link();
        replica
    }

    /// The error is the log of a server that exited by itself.
    #[track_caller]
    pub fn try_start(self) -> Result<Server, String> {
        let dir = tempfile::Builder::new().prefix("dlock-").tempdir().expect("a temporary folder");
        let ports = [Port::claim(), Port::claim()];
        let mut config = format!("port {}\n", ports[0].number);
        config += if self.sentinel || self.bare { "bind 127.0.0.1\n" } else { BASE_CONFIG };
        if self.cluster {
            config += &format!("cluster-enabled yes\ncluster-port {}\n", ports[1].number);
        }
        if self.own_source {
            config += &format!("bind-source-addr {}\n", source_of(ports[0].number));
            // It would admit only 127.0.0.1. The server still listens on loopback alone.
            config += "protected-mode no\n";
            // Peers would otherwise dial the source address, where nothing listens.
            config += match self.sentinel {
                true => "sentinel announce-ip 127.0.0.1\n",
                false => "replica-announce-ip 127.0.0.1\ncluster-announce-ip 127.0.0.1\n",
            };
        }
        if self.module {
            config += &format!("loadmodule {:?}\n", module_path());
            config += if self.bare { "" } else { "notify-keyspace-events KEd\n" };
        }
        config += &self.config;
        let shift = self.clock_shift_ms.unwrap_or(0) * 1_000;
        let own_files =
            [("redis.conf".into(), config.into()), ("clock".into(), shift.to_ne_bytes().into())];
        for (name, content) in self.files.iter().chain(&own_files) {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().expect("a folder")).expect("making a folder");
            fs::write(path, content).expect("writing a file");
        }
        let mut server = Server { builder: self, dir, ports, child: None };
        server.launch().map(|()| server)
    }
}

/// Killed on drop, which panics if the log shows a crash, and prints the log of a failing test.
pub struct Server {
    builder: Builder,
    dir: TempDir,
    ports: [Port; 2],
    child: Option<Child>,
}

impl Server {
    pub fn builder() -> Builder {
        Builder {
            wrapper: words("REDIS_WRAPPER"),
            binary: env::var_os("REDIS_SERVER").unwrap_or_else(|| "redis-server".into()).into(),
            config: String::new(),
            files: Vec::new(),
            module: true,
            own_source: false,
            bare: false,
            clock_shift_ms: None,
            sentinel: false,
            cluster: false,
        }
    }

    /// A server with the module loaded and its notifications on.
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn port(&self) -> u16 {
        self.ports[0].number
    }

    pub fn bus_port(&self) -> u16 {
        self.ports[1].number
    }

    /// Where its connections come from, if it was started with [`Builder::own_source`].
    pub fn source(&self) -> Ipv4Addr {
        source_of(self.port())
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the server runs").id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn conn(&self) -> Conn {
        Conn::open(self.port()).expect("connecting")
    }

    pub fn flavor(&self) -> Flavor {
        let mut conn = self.conn();
        let mut version = |field| {
            let text = conn.info("server", field)?;
            let mut parts = text.split('.').map(|part| part.parse().ok());
            Some((parts.next()??, parts.next()??))
        };
        match (version("valkey_version"), version("redis_version")) {
            (Some((major, minor)), _) => Flavor::Valkey(major, minor),
            (_, Some((major, minor))) => Flavor::Redis(major, minor),
            _ => panic!("INFO shows no version"),
        }
    }

    pub fn is_primary(&self) -> bool {
        self.conn().call("ROLE").items()[0] == "master"
    }

    /// Waits until this replica has synced.
    #[track_caller]
    pub fn wait_for_link(&self) {
        wait_until("the replication link", || {
            self.conn().info("replication", "master_link_status").as_deref() == Some("up")
        });
    }

    /// Waits until this replica has applied all that `primary` has written so far.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Server) {
        let offset = primary.conn().info_int("replication", "master_repl_offset");
        self.wait_for_link();
        let mut conn = self.conn();
        wait_until("the replica to catch up", || {
            conn.info_int("replication", "slave_repl_offset") >= offset
        });
    }

    /// Sets the wall clock to real time plus `shift_ms`.
    pub fn shift_clock(&self, shift_ms: i64) {
        assert!(self.builder.clock_shift_ms.is_some(), "start the server with clock_shift_ms");
        let file = File::options().write(true).open(self.dir().join("clock"));
        file.and_then(|file| file.write_all_at(&(shift_ms * 1_000).to_ne_bytes(), 0))
            .expect("writing the clock");
    }

    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).expect("killing the server");
        }
    }

    /// Asks the server to shut down, and waits until it has.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        wait_for("the server to exit", || self.exit_status())
    }

    /// `kill -9` if it still runs, then a start with the same port and folder.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.launch().unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
    }

    /// The log, if it shows a crash or a panic.
    pub fn crash_report(&self) -> Option<String> {
        Some(self.log()).filter(|log| CRASH_MARKS.iter().any(|mark| log.contains(mark)))
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).expect("signalling the server");
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.as_mut()?.try_wait().expect("checking on the server")?;
        self.child = None;
        Some(status)
    }

    #[track_caller]
    fn launch(&mut self) -> Result<(), String> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir().join("log"))
            .expect("the log");
        let mut line: Vec<PathBuf> = self.builder.wrapper.iter().map(PathBuf::from).collect();
        line.extend([self.builder.binary.clone(), self.dir().join("redis.conf")]);
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).current_dir(self.dir()).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("the log")).stderr(log);
        command.args(if self.builder.sentinel {
            vec!["--sentinel".into()]
        } else {
            words("REDIS_ARGS")
        });
        if self.builder.clock_shift_ms.is_some() {
            command.env("LD_PRELOAD", built_library("clockshim"));
            command.env("DLOCK_CLOCK_FILE", self.dir().join("clock"));
        }
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", line[0].display()));
        self.child = Some(child);
        wait_for("the server to start", || {
            if let Some(status) = self.exit_status() {
                assert!(status.code().is_some(), "the server died: {status}\n{}", self.log());
                return Some(Err(self.log()));
            }
            let reply = Conn::open(self.port()).and_then(|mut conn| conn.try_call("PING")).ok()?;
            (reply.code() != Some("LOADING")).then_some(Ok(()))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A memory checker reports leaks only on a clean exit.
        if self.child.is_some() && !self.builder.wrapper.is_empty() && !thread::panicking() {
            self.thaw();
            let _ = Conn::open(self.port())
                .and_then(|mut conn| conn.try_call("SHUTDOWN NOSAVE NOW FORCE"));
            self.stop();
        }
        self.kill();
        match self.crash_report() {
            Some(log) if thread::panicking() => eprintln!("the server crashed:\n{log}"),
            Some(log) => panic!("the server crashed:\n{log}"),
            None if thread::panicking() => eprintln!("port {}:\n{}", self.port(), self.log()),
            None => {}
        }
    }
}
