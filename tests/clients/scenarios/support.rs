//! What the scenarios ask of a server.

use dlock_harness::driver::Hold;
use dlock_harness::{Reply, Server, wait_until};
use std::time::{Duration, Instant};

/// A lease that no scenario outlasts, so a hold that is left behind stays to be seen.
pub const LONG: &str = "lease=600000";

pub fn stat(server: &Server, name: &str) -> i64 {
    server.conn().info_int("dlock", &format!("dlock_{name}"))
}

/// How often the server has run commands whose names start with `prefix`. Polls count only by name.
pub fn calls(server: &Server, prefix: &str) -> usize {
    let stats = server.conn().call("INFO commandstats").text();
    let lines = stats.lines().filter(|line| line.starts_with(&format!("cmdstat_{prefix}")));
    let of_clients = lines.filter(|line| {
        !line.starts_with("cmdstat_dlock.probe")
            && (prefix == "dlock.poll" || !line.starts_with("cmdstat_dlock.poll"))
    });
    of_clients.map(|line| line.split(['=', ',']).nth(1).unwrap().parse::<usize>().unwrap()).sum()
}

pub fn info(server: &Server, key: &str) -> Reply {
    server.conn().call(&format!("DLOCK.INFO {key}"))
}

/// Takes the lock for somebody else.
#[track_caller]
pub fn block(server: &Server, key: &str) {
    server.conn().call(&format!("DLOCK.ACQUIRE {key} blocker 600000")).int();
}

#[track_caller]
pub fn unblock(server: &Server, key: &str) {
    assert_eq!(server.conn().call(&format!("DLOCK.RELEASE {key} blocker")), 0);
}

#[track_caller]
pub fn await_waiters(server: &Server, count: i64) {
    wait_until(&format!("{count} waiters"), || stat(server, "waiters") == count);
}

#[track_caller]
pub fn await_free(server: &Server, key: &str) {
    wait_until("the lock to be free, with no waiter", || info(server, key).is_null());
}

/// Waits until the server has seen the hold's lease grow.
#[track_caller]
pub fn await_renewal(server: &Server, key: &str, hold: &Hold) {
    let mut least = i64::MAX;
    wait_until("a renewal", || {
        let left = assert_holds(server, key, hold).field("ttl_ms").int();
        least = least.min(left);
        left > least
    });
}

/// Checks that the client's hold is the server's only one, at depth 1, and returns its fields.
#[track_caller]
pub fn assert_holds(server: &Server, key: &str, hold: &Hold) -> Reply {
    let info = info(server, key);
    assert!(!info.is_null(), "the lock is free, but the client has {hold:?}");
    let [holder] = info.field("holders").items() else { panic!("{hold:?}, but {info:?}") };
    let (token, owner) = (holder.field("token").int(), holder.field("owner").text());
    assert_eq!(Hold { token, owner }, *hold);
    assert_eq!(*holder.field("depth"), 1);
    holder.clone()
}

/// The default time limit of a command. The default wait is longer, and so are the time-outs of
/// the Redis libraries with their retries. A call that ends sooner has used the limit it was given.
const DEFAULT_LIMIT: Duration = Duration::from_secs(5);

/// Checks that something which began at `start` has lasted `least_ms`, and not until a default.
#[track_caller]
pub fn assert_ended_after(start: Instant, least_ms: u64) {
    let (time, allowed) = (start.elapsed(), Duration::from_millis(least_ms)..DEFAULT_LIMIT);
    assert!(allowed.contains(&time), "it took {time:?}, which is not in {allowed:?}");
}

pub fn ports(servers: &[Server]) -> String {
    servers.iter().map(|server| server.port().to_string()).collect::<Vec<_>>().join(",")
}
