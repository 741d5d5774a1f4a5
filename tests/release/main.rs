//! The first release and this build open each other's files and streams. `make test-release`
//! builds that release, and names its module in `DLOCK_FIRST_MODULE`.

// The other tests use the rest of these.
#[allow(dead_code)]
#[path = "../failover"]
mod failover {
    pub mod group;
    pub mod hand_overs;
}
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod formats;
mod upgrade;

use dlock_harness::{Builder, Conn, Server, wait_until};
use failover::hand_overs;
use std::fs;
use support::{Checks, aof, sample};

fn first_release() -> Builder {
    let module = std::env::var("DLOCK_FIRST_MODULE").expect("`make test-release` sets this");
    Server::builder().without_module().config(&format!("loadmodule {module:?}"))
}

/// Runs `check` with the module that writes and the one that reads, each way round.
fn both_ways(check: impl Fn(Builder, Builder)) {
    println!("from the first release");
    check(first_release(), Server::builder());
    println!("to the first release");
    check(Server::builder(), first_release());
}

/// The sample, and locks that have changed hands in every way.
struct Locks {
    sample_tokens: Vec<i64>,
    handed_over: Vec<(&'static str, Holds)>,
}

/// The owner, token and depth of each hold.
type Holds = Vec<(String, i64, i64)>;

/// Every lease here is of ten minutes, and a reader may keep an ended hold for a moment.
fn live_holds(conn: &mut Conn, key: &str) -> Holds {
    let live = conn.holds(key).into_iter().filter(|hold| hold.ttl_ms > 1_000);
    live.inspect(|hold| assert!((500_000..=600_000).contains(&hold.ttl_ms), "{key}: {hold:?}"))
        .map(|hold| (hold.owner, hold.token, hold.depth))
        .collect()
}

impl Locks {
    fn create(server: &Server) -> Self {
        let mut conn = server.conn();
        let mut keys = hand_overs::run(&mut conn);
        conn.expect(
            "DLOCK.ACQUIRE by-timer a 50 => token
             DLOCK.ACQUIRE by-timer b 600000 WAIT 600000 => token
             DLOCK.ACQUIRE semaphore-by-timer a 600000 SHARED LIMIT 2 => token
             DLOCK.ACQUIRE semaphore-by-timer b 50 SHARED LIMIT 2 => token
             DLOCK.ACQUIRE semaphore-by-timer c 600000 SHARED LIMIT 2 WAIT 600000 => token
             DLOCK.ACQUIRE expired a 1 => token",
        );
        conn.wait_until_gone("expired");
        keys.extend(["by-timer", "semaphore-by-timer"]);
        let handed_over = keys.into_iter().map(|key| (key, live_holds(&mut conn, key))).collect();
        Self { handed_over, sample_tokens: sample::create(&mut conn) }
    }

    /// Uses the locks up.
    fn assert_whole(&self, server: &Server) {
        let mut conn = server.conn();
        for (key, holds) in &self.handed_over {
            assert_eq!(live_holds(&mut conn, key), *holds, "{key}");
            for (owner, token, _) in holds {
                conn.expect(&format!("DLOCK.RELEASE {key} {owner} TOKEN {token} => 0"));
            }
        }
        wait_until("only the sample to remain", || {
            conn.call("DBSIZE") == sample::KEYS.len() as i64
        });
        sample::assert_whole(&mut conn, &self.sample_tokens, 0);
        assert!(!server.log().contains("cannot be read"));
    }
}

#[test]
fn an_rdb_file_opens_whole() {
    both_ways(|writer, reader| {
        let writer = writer.start();
        let locks = Locks::create(&writer);
        writer.conn().ok("SAVE");
        let rdb = fs::read(writer.dir().join("dump.rdb")).unwrap();
        locks.assert_whole(&reader.file("dump.rdb", rdb).start());
    });
}

#[test]
fn an_aof_opens_whole_as_written_and_as_rewritten() {
    for preamble in [None, Some("yes"), Some("no")] {
        both_ways(|writer, mut reader| {
            let mut writer = writer.config(aof::ALWAYS).start();
            let locks = Locks::create(&writer);
            if let Some(preamble) = preamble {
                writer.conn().ok(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
                aof::rewrite(&mut writer.conn());
            }
            writer.kill();
            for file in fs::read_dir(writer.dir().join("appendonlydir")).unwrap() {
                let path = file.unwrap().path();
                reader =
                    reader.file(path.strip_prefix(writer.dir()).unwrap(), fs::read(&path).unwrap());
            }
            locks.assert_whole(&reader.config(aof::ALWAYS).start());
        });
    }
}

#[test]
fn dump_payloads_restore_whole() {
    both_ways(|writer, reader| {
        let (writer, reader) = (writer.start(), reader.start());
        let locks = Locks::create(&writer);
        let (mut from, mut to) = (writer.conn(), reader.conn());
        for key in from.call("KEYS *").items() {
            let payload = from.call_args(&[b"DUMP", key.bytes()]);
            assert_eq!(to.call_args(&[b"RESTORE", key.bytes(), b"0", payload.bytes()]), "OK");
        }
        locks.assert_whole(&reader);
    });
}

#[test]
fn a_replica_is_whole_by_stream_and_by_sync() {
    both_ways(|writer, reader| {
        let (primary, reader) = (writer.start(), reader.config("dlock.failover-grace-ms 0"));
        let streamed = reader.clone().start_replica_of(primary.port());
        let locks = Locks::create(&primary);
        for replica in [streamed, reader.start_replica_of(primary.port())] {
            replica.catch_up_with(&primary);
            replica.conn().ok("REPLICAOF NO ONE");
            locks.assert_whole(&replica);
        }
    });
}
