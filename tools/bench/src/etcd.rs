//! Three members of etcd on loopback, and the program that loads them.

use dlock_harness::{Port, project_root, wait_for};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};
use tempfile::TempDir;

/// Go collects garbage less often with this, which trades memory for speed.
const GOGC: (&str, &str) = ("GOGC", "400");

pub struct Programs {
    server: PathBuf,
    load: PathBuf,
}

impl Programs {
    /// Installs and builds what is missing.
    pub fn prepare() -> Result<Self, String> {
        let root = project_root();
        let target = root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
        let load = target.join("rivals/etcd-load");
        succeed(Command::new(root.join("scripts/setup.sh")).arg("etcd").current_dir(root))?;
        let mut make = Command::new("make");
        make.args(["--silent", "build"]).arg(format!("OUT={}", load.display()));
        succeed(make.current_dir(root.join("tools/bench/rivals/etcd")))?;

        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain([target.join("unpacked/usr/bin")]);
        let server = folders.map(|folder| folder.join("etcd")).find(|file| file.is_file());
        Ok(Self { server: server.ok_or("there is no program `etcd`")?, load })
    }

    /// Such as `3.4.23`.
    pub fn version(&self) -> Result<String, String> {
        let text = succeed(Command::new(&self.server).arg("--version").env_clear())?;
        let version = text.lines().find_map(|line| line.strip_prefix("etcd Version: "));
        version.map(String::from).ok_or_else(|| format!("etcd gave no version in {text:?}"))
    }

    pub fn pairs_a_second(
        &self,
        port: u16,
        clients: usize,
        warm_up: Duration,
        duration: Duration,
    ) -> f64 {
        let mut command = Command::new(&self.load);
        command.env(GOGC.0, GOGC.1).args([
            format!("-port={port}"),
            format!("-clients={clients}"),
            format!("-warm-up={}ms", warm_up.as_millis()),
            format!("-duration={}ms", duration.as_millis()),
        ]);
        let text = succeed(&mut command).expect("loading etcd");
        text.trim().parse().expect("etcd's pairs a second")
    }
}

/// Gives what it printed, which must stay out of the benchmark's own output.
fn succeed(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run {name}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{name} failed ({})", output.status));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub struct Cluster([Member; 3]);

impl Cluster {
    pub fn start(programs: &Programs) -> Self {
        let peers = [(); 3].map(|()| Port::claim());
        let all = peers.each_ref().map(|peer| format!("{}={}", peer.number, url(peer))).join(",");
        let mut cluster = Self(peers.map(|peer| Member::start(programs, peer, &all)));
        cluster.leader_port();
        cluster
    }

    /// A follower would pass each request on, and a slow disk can cause an election at any time.
    pub fn leader_port(&mut self) -> u16 {
        wait_for("etcd to elect a leader", || {
            self.0.iter_mut().for_each(Member::assert_running);
            let leader = self.0.iter().find(|member| member.leads().unwrap_or(false))?;
            Some(leader.port.number)
        })
    }
}

fn url(port: &Port) -> String {
    format!("http://127.0.0.1:{}", port.number)
}

/// Killed on drop.
struct Member {
    child: Child,
    port: Port,
    _peer_port: Port,
    dir: TempDir,
}

impl Member {
    fn start(programs: &Programs, peer_port: Port, all: &str) -> Self {
        // The Redis servers have their folders here too, so the disk is the same.
        let dir = TempDir::with_prefix("dlock-etcd-").expect("a temporary folder");
        let log = File::create(dir.path().join("log")).expect("the log");
        let port = Port::claim();
        let mut command = Command::new(&programs.server);
        // etcd takes settings from the environment too.
        command.env_clear().env(GOGC.0, GOGC.1).current_dir(dir.path()).args([
            format!("--name={}", peer_port.number),
            format!("--initial-cluster={all}"),
            format!("--listen-peer-urls={}", url(&peer_port)),
            format!("--initial-advertise-peer-urls={}", url(&peer_port)),
            format!("--listen-client-urls={}", url(&port)),
            format!("--advertise-client-urls={}", url(&port)),
        ]);
        command.args(["--data-dir=data", "--logger=zap", "--log-level=error"]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        Self { child: command.spawn().expect("starting etcd"), port, _peer_port: peer_port, dir }
    }

    fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().expect("checking on etcd"), None, "etcd has ended");
    }

    fn leads(&self) -> io::Result<bool> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number))?;
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let mut metrics = String::new();
        stream.read_to_string(&mut metrics)?;
        Ok(metrics.lines().any(|line| line == "etcd_server_is_leader 1"))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
            eprintln!("etcd on port {}:\n{log}", self.port.number);
        }
    }
}
