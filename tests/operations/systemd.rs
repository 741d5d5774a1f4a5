//! The unit in `deploy/systemd`. The tests send the signals that systemd would send.

use super::files::{line, read, swap};
use super::host::{Host, Process, dlock};
use dlock_harness::{Server, wait_for, wait_until};
use nix::sys::signal::Signal;
use std::fs;

const UNIT: &str = "deploy/systemd/dlock-leader.service";
const KEY: &str = "leader:my-service";

fn setting(name: &str) -> String {
    line(&read(UNIT), &format!("{name}="))[name.len() + 1..].into()
}

/// A host whose service keeps a file locked, so that a second leader would fail at once.
struct Candidate {
    process: Process,
    host: Host,
}

impl Candidate {
    fn start(server: &Server) -> Self {
        let host = Host::new(&server.url());
        let service = format!(
            "exec 9> {:?}; flock -n 9 || exit 99; echo $DLOCK_TOKEN > token; exec sleep 600",
            server.dir().join("leading")
        );
        host.install("my-service", &service);
        let command = swap(&setting("ExecStart"), "%H", "web-1");
        assert!(!command.contains(['%', '$', '\\', '"', '\'']), "a shell would read it otherwise");
        Self { process: host.start(&swap(&command, "/usr/local/bin/", "./")), host }
    }

    fn token(&self) -> Option<u64> {
        fs::read_to_string(self.host.path("token")).ok()?.trim().parse().ok()
    }

    fn wait_to_lead(&mut self) -> u64 {
        wait_for("the service to start", || {
            assert_eq!(self.process.status(), None);
            self.token()
        })
    }
}

fn leader_and_standby(server: &Server) -> (Candidate, Candidate) {
    let mut leader = Candidate::start(server);
    leader.wait_to_lead();
    let standby = Candidate::start(server);
    let mut conn = server.conn();
    wait_until("the standby", || {
        *conn.call(&format!("DLOCK.INFO {KEY}")).field("waiter_count") == 1
    });
    assert_eq!(standby.token(), None);
    (leader, standby)
}

#[test]
fn systemd_finds_no_fault_in_the_unit() {
    let host = Host::new("");
    // It checks that the program exists, and ours is not installed.
    let unit = swap(&read(UNIT), "ExecStart=dlock", &format!("ExecStart={:?}", dlock()));
    host.write("dlock-leader.service", &unit);
    // A setting that it does not know is only a warning.
    let report = host.run("systemd-analyze verify ./dlock-leader.service");
    assert!(!report.contains("dlock-leader"), "{report}");
}

#[test]
fn a_leader_that_is_stopped_hands_over_without_an_expiry() {
    let server = Server::start();
    let (mut leader, mut standby) = leader_and_standby(&server);
    leader.process.signal(Signal::SIGTERM);
    assert_eq!(leader.process.wait().to_string(), setting("SuccessExitStatus"));
    assert!(standby.wait_to_lead() > leader.token().unwrap());
    assert_eq!(server.conn().info_int("dlock", "dlock_expiries"), 0);
}

#[test]
fn a_standby_stops_cleanly() {
    let server = Server::start();
    let (_leader, mut standby) = leader_and_standby(&server);
    standby.process.signal(Signal::SIGTERM);
    assert_eq!(standby.process.wait().to_string(), setting("SuccessExitStatus"));
    assert_eq!(standby.token(), None);
}

#[test]
fn the_standby_leads_after_the_leader_is_killed() {
    let server = Server::start();
    let (leader, mut standby) = leader_and_standby(&server);
    leader.process.signal(Signal::SIGKILL);
    assert!(standby.wait_to_lead() > leader.token().unwrap());
    assert_eq!(server.conn().info_int("dlock", "dlock_expiries"), 1);
}
