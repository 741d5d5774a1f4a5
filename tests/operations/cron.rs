//! The line in `deploy/cron`, with its real times, so each test takes about a minute.

use super::files::{line, read};
use super::host::{Host, Process};
use dlock_harness::{Server, wait_until};
use std::fs;

const KEY: &str = "cron:my-report";
const TICK_MS: i64 = 15 * 60_000;

/// What cron gives to the shell: the text after the times and the user, up to a bare `%`.
fn command() -> String {
    let file = read("deploy/cron/dlock-report");
    assert!(file.ends_with('\n'), "cron ignores a last line that has no end");
    let command = line(&file, "*/15 * * * * ").splitn(7, ' ').last().unwrap();
    let escapes_hidden = command.replace("\\%", "\0");
    escapes_hidden.split('%').next().unwrap().replace('\0', "%")
}

struct Fleet {
    hosts: Vec<Host>,
    server: Server,
}

impl Fleet {
    fn new(server: Server) -> Self {
        let hosts: Vec<_> = (0..4).map(|_| Host::new(&server.url())).collect();
        hosts.iter().for_each(|host| host.install("my-report", "echo >> runs"));
        Self { hosts, server }
    }

    fn runs(&self) -> usize {
        self.hosts.iter().map(|host| fs::read(host.path("runs")).unwrap_or_default().len()).sum()
    }

    /// Starts a host that cannot have the lock, and waits until it has asked.
    fn start_waiter(&self, index: usize) -> Process {
        let mut conn = self.server.conn();
        let before = conn.info_int("dlock", "dlock_waiters");
        let mut process = self.hosts[index].start(&command());
        wait_until("the host to wait", || {
            assert_eq!(process.status(), None, "the host did not wait");
            conn.info_int("dlock", "dlock_waiters") > before
        });
        process
    }

    fn assert_one_quiet_run(&self, processes: Vec<Process>) {
        let mut conn = self.server.conn();
        // In steps, as the whole wait is as long as the harness's patience.
        wait_until("half of the wait", || {
            conn.info_int("dlock", "dlock_longest_wait_ms") > 30_000
                || conn.info_int("dlock", "dlock_waiters") == 0
        });
        for mut process in processes {
            assert_eq!(process.wait(), 0);
            assert_eq!(process.output(), "", "cron would send a mail");
        }
        assert_eq!(self.runs(), 1);
        let info = conn.call(&format!("DLOCK.INFO {KEY}"));
        let left = info.field("holders").items()[0].field("ttl_ms").int();
        assert!(left > 3 * 60_000, "a late host could run the job again: {info:?}");
        assert!(left < TICK_MS - 2 * 60_000, "the next tick could be skipped: {info:?}");
    }
}

#[test]
fn hosts_that_start_after_the_job_has_ended_do_not_run_it_again() {
    let fleet = Fleet::new(Server::start());
    assert_eq!(fleet.hosts[0].run(&command()), "");
    fleet.assert_one_quiet_run((1..4).map(|index| fleet.start_waiter(index)).collect());
}

#[test]
fn a_tick_at_the_start_of_a_full_grace_runs_once() {
    let fleet = Fleet::new(Server::builder().config("dlock.restart-grace-ms 45000").start());
    let processes = (0..4).map(|index| fleet.start_waiter(index)).collect();
    assert_eq!(fleet.runs(), 0);
    fleet.assert_one_quiet_run(processes);
}

#[test]
fn a_job_that_fails_is_still_reported() {
    let server = Server::start();
    let host = Host::new(&server.url());
    host.install("my-report", "echo no data >&2; exit 1");
    let mut process = host.start(&command());
    assert_eq!((process.wait(), process.output()), (1, "no data\n".into()));
}

#[test]
fn a_job_that_hangs_cannot_keep_the_lock_until_the_next_tick() {
    let server = Server::start();
    let host = Host::new(&server.url());
    host.install("my-report", "echo \"$DLOCK_OWNER\"; exec sleep 600");
    let process = host.start(&command());
    wait_until("the job", || process.output().ends_with('\n'));
    let renew = format!("DLOCK.RENEW {KEY} {} 86400000", process.output());
    assert!(server.conn().call(&renew).int() < TICK_MS - 60_000);
}
