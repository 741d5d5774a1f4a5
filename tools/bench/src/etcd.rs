//! Three members of etcd on loopback.

use dlock_harness::{Port, project_root, target_dir, wait_for};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};
use tempfile::TempDir;

/// Go collects garbage less often with this, which trades memory for speed.
pub const GOGC: (&str, &str) = ("GOGC", "400");

/// Installs the server if it is missing. Gives its path, and its version such as `3.4.23`.
pub fn prepare() -> Result<(PathBuf, String), String> {
    let root = project_root();
    succeed(Command::new(root.join("scripts/setup.sh")).arg("etcd").current_dir(root))?;
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([target_dir().join("unpacked/usr/bin")]);
    let server = folders.map(|folder| folder.join("etcd")).find(|file| file.is_file());
    let server = server.ok_or("there is no program `etcd`")?;
    let text = succeed(Command::new(&server).arg("--version").env_clear())?;
    let version = text.lines().find_map(|line| line.strip_prefix("etcd Version: "));
    Ok((server, version.ok_or_else(|| format!("etcd gave no version in {text:?}"))?.into()))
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
    pub fn start(program: &Path) -> Self {
        let peers = [(); 3].map(|()| Port::claim());
        let all = peers.each_ref().map(|peer| format!("{}={}", peer.number, url(peer))).join(",");
        let mut cluster = Self(peers.map(|peer| Member::start(program, peer, &all)));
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
    fn start(program: &Path, peer_port: Port, all: &str) -> Self {
        // The Redis servers have their folders here too, so the disk is the same.
        let dir = TempDir::with_prefix("dlock-etcd-").expect("a temporary folder");
        let log = File::create(dir.path().join("log")).expect("the log");
        let port = Port::claim();
        let mut command = Command::new(program);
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
