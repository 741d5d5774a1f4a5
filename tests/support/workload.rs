//! A seeded random mix of every command, mode and override, to compare copies of its result.

use crate::support::{Checks, close};
use dlock_harness::{Conn, Server, wait_until};
use fastrand::Rng;

const KEYS: usize = 12;

/// A lease either ends during the test or far outlasts it.
const TIMES: [u32; 5] = [1, 4, 15, 600_000, 900_000];

fn command(rng: &mut Rng) -> String {
    let (key, other, owner) = (rng.usize(..KEYS), rng.usize(..KEYS), rng.u8(..4));
    let [lease, time] = [(); 2].map(|()| TIMES[rng.usize(..TIMES.len())]);
    let mut pick = |choices: &[&str]| choices[rng.usize(..choices.len())].to_owned();
    let acquire = [
        pick(&["", "SHARED", "SHARED", "SHARED LIMIT 2", "SHARED LIMIT 3 WEIGHT 2"]),
        pick(&["", "", "", "KEEP 5"]),
        pick(&["", "", "", "", "MINHOLD 10"]),
        pick(&["", "", "IDEMPOTENT"]),
        pick(&["", "", &format!("QUEUE {time} ch")]),
        pick(&["", "", "MAXHOLD 20", "MAXHOLD 900000", "MAXHOLD 900000 AUTORENEW"]),
    ];
    let reenter = pick(&["", "DEPTH 2", &format!("LEASE {lease}")]);
    let release = pick(&["", "", "DEPTH 0", "DEPTH 1"]);
    let renew = pick(&["", "AUTORENEW"]);
    let overriding = pick(&[
        &format!("DEL k{key}"),
        &format!("UNLINK k{key}"),
        &format!("PEXPIRE k{key} 3"),
        &format!("SET k{key} text PX 3"),
        &format!("RENAME k{key} k{other}"),
        &format!("MOVE k{key} {}", other % 2),
        "SWAPDB 0 1",
    ]);
    let both = format!("2 k{key} k{other}");
    match rng.u8(..100) {
        0..10 => format!("DLOCK.MACQUIRE {both} o{owner} {lease} {}", acquire.join(" ")),
        10..38 => format!("DLOCK.ACQUIRE k{key} o{owner} {lease} {}", acquire.join(" ")),
        38..40 => format!("DLOCK.DOWNGRADE k{key} o{owner}"),
        40..50 => format!("DLOCK.REENTER k{key} o{owner} {reenter}"),
        50..53 => format!("DLOCK.MRENEW {both} o{owner} {lease} {renew}"),
        53..60 => format!("DLOCK.RENEW k{key} o{owner} {lease} {renew}"),
        60..68 => format!("DLOCK.MRELEASE {both} o{owner} {release}"),
        68..90 => format!("DLOCK.RELEASE k{key} o{owner} {release}"),
        90..95 => format!("DLOCK.CANCEL k{key} o{owner}"),
        _ => overriding,
    }
}

/// Runs the mix, and waits until all that was going to end by itself has ended.
pub fn run(server: &Server, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut conn = server.conn();
    for _ in 0..300 {
        conn.ok(&format!("SELECT {}", rng.u8(..2)));
        let lines: Vec<_> = (0..8).map(|_| command(&mut rng)).collect();
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        match rng.u8(..6) {
            0 => conn.multi(&lines),
            1 => conn.script(&lines),
            2 => conn.pipeline([&lines[..], &["DEBUG SLEEP 0.001"]].concat()),
            _ => conn.pipeline(&lines),
        };
    }
    close(server, conn);
    let mut conn = server.conn();
    wait_until("the short leases to end", || {
        let keyspace = conn.call("INFO keyspace").text();
        keyspace.matches("expires=0").count() == keyspace.matches("expires=").count()
            && conn.stat("waiters") == 0
            && holds(&mut conn).iter().all(|(_, ttl_ms)| *ttl_ms > 1_000)
    });
    assert!(conn.stat("contended_grants") > 0 && conn.stat("expiries") > 0, "too tame a mix");
}

/// Each hold in words, and its time left.
fn holds(conn: &mut Conn) -> Vec<(String, i64)> {
    let mut all = Vec::new();
    for (db, key) in (0..2).flat_map(|db| (0..KEYS).map(move |key| (db, key))) {
        conn.ok(&format!("SELECT {db}"));
        let info = conn.call(&format!("DLOCK.INFO k{key}"));
        if info.is_null() || info.code() == Some("WRONGTYPE") {
            continue;
        }
        for hold in info.field("holders").items() {
            let fields = ["owner", "token", "depth", "weight"].map(|name| hold.field(name));
            let words = format!("k{key}@{db} {:?} {fields:?}", info.field("mode"));
            all.push((words, hold.field("ttl_ms").int()));
        }
    }
    all.sort();
    all
}

/// What a server holds after [`run`].
pub struct Snapshot {
    holds: Vec<(String, i64)>,
    digest: String,
}

impl Snapshot {
    pub fn of(server: &Server) -> Self {
        let mut conn = server.conn();
        let (holds, digest) = (holds(&mut conn), conn.call("DEBUG DIGEST").text());
        assert_eq!(conn.stat("holds"), holds.len() as i64);
        Self { holds, digest }
    }

    #[track_caller]
    pub fn assert_matches(&self, server: &Server) {
        let copy = Self::of(server);
        assert!(!self.holds.is_empty());
        let words = |snapshot: &Self| snapshot.holds.iter().map(|hold| hold.0.clone()).collect();
        let (expected, found): (Vec<_>, Vec<_>) = (words(self), words(&copy));
        assert_eq!(found, expected);
        for (hold, copied) in self.holds.iter().zip(&copy.holds) {
            assert!((hold.1 - copied.1).abs() < 60_000, "{hold:?} became {copied:?}");
        }
        assert_eq!(copy.digest, self.digest);
    }
}
