//! What a release writes to files, to `DUMP` and to its replicas opens whole.

use crate::failover::group::{LONG_GRACE, add_config, assert_in_grace, promote, settle};
use crate::failover::hand_overs;
use crate::releases::{self, Release, V0_2};
use crate::support::{Checks, aof, sample, sample_v2};
use dlock_harness::{Conn, Server, wait_until};
use std::fs;

/// Takes locks on a server.
type Sample = fn(&Server) -> AssertWhole;
/// Checks those locks on another server, by using them up.
type AssertWhole = Box<dyn Fn(&Server)>;

/// Each release, with a sample of each format that it writes.
fn samples() -> impl Iterator<Item = (Release, Sample)> {
    const BY_FORMAT: [Sample; 2] = [format_1, format_2];
    releases::all().flat_map(|release| {
        BY_FORMAT[..release.format.into()].iter().map(move |&sample| (release, sample))
    })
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

/// The sample, and locks that have changed hands in every way.
fn format_1(writer: &Server) -> AssertWhole {
    let mut conn = writer.conn();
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

    let handed_over: Vec<_> =
        keys.into_iter().map(|key| (key, live_holds(&mut conn, key))).collect();
    assert!(handed_over.iter().all(|(_, holds)| !holds.is_empty()), "{handed_over:?}");
    let tokens = sample::create(&mut conn);
    Box::new(move |reader| {
        let mut conn = reader.conn();
        for (key, holds) in &handed_over {
            assert_eq!(live_holds(&mut conn, key), *holds, "{key}");
            for (owner, token, _) in holds {
                conn.expect(&format!("DLOCK.RELEASE {key} {owner} TOKEN {token} => 0"));
            }
        }
        wait_until("only the sample to remain", || {
            conn.call("DBSIZE") == sample::KEYS.len() as i64
        });
        sample::assert_whole(&mut conn, &tokens, 0);
        assert_no_errors(reader);
    })
}

fn format_2(writer: &Server) -> AssertWhole {
    let tokens = sample_v2::create(&mut writer.conn());
    Box::new(move |reader| {
        sample_v2::assert_whole(&mut reader.conn(), &tokens, 0);
        assert_no_errors(reader);
    })
}

/// Every command from a primary or the AOF has worked, and every record was read.
#[track_caller]
pub fn assert_no_errors(server: &Server) {
    let log = server.log();
    assert_eq!(server.conn().info_int("stats", "unexpected_error_replies"), 0, "{log}");
    assert!(!log.contains("cannot be read"), "{log}");
}

#[test]
fn an_rdb_file_opens_whole() {
    for (release, sample) in samples() {
        let writer = release.start(|it| it);
        let assert_whole = sample(&writer);
        writer.conn().ok("SAVE");
        let rdb = fs::read(writer.dir().join("dump.rdb")).unwrap();
        assert_whole(&Server::builder().file("dump.rdb", rdb).start());
    }
}

#[test]
fn an_aof_opens_whole_as_written_and_as_rewritten() {
    for (release, sample) in samples() {
        for preamble in [None, Some("yes"), Some("no")] {
            let mut writer = release.start(|it| it.config(aof::ALWAYS));
            let assert_whole = sample(&writer);
            if let Some(preamble) = preamble {
                writer.conn().ok(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
                aof::rewrite(&mut writer.conn());
            }
            writer.kill();
            let mut reader = Server::builder().config(aof::ALWAYS);
            for file in fs::read_dir(writer.dir().join("appendonlydir")).unwrap() {
                let path = file.unwrap().path();
                reader =
                    reader.file(path.strip_prefix(writer.dir()).unwrap(), fs::read(&path).unwrap());
            }
            assert_whole(&reader.start());
        }
    }
}

#[test]
fn dump_payloads_restore_whole() {
    for (release, sample) in samples() {
        let (writer, reader) = (release.start(|it| it), Server::start());
        let assert_whole = sample(&writer);
        let (mut from, mut to) = (writer.conn(), reader.conn());
        for key in from.call("KEYS *").items() {
            let payload = from.call_args(&[b"DUMP", key.bytes()]);
            assert_eq!(to.call_args(&[b"RESTORE", key.bytes(), b"0", payload.bytes()]), "OK");
        }
        assert_whole(&reader);
    }
}

#[test]
fn a_replica_is_whole_by_stream_and_by_sync() {
    for (release, sample) in samples() {
        let primary = release.start(|it| it);
        let reader = Server::builder().config("dlock.failover-grace-ms 0");
        let streamed = reader.clone().start_replica_of(primary.port());
        let assert_whole = sample(&primary);
        let replicas = [streamed, reader.start_replica_of(primary.port())];
        settle(&primary, &replicas);
        replicas.iter().for_each(|replica| assert_whole(promote(replica)));
    }
}

#[test]
fn the_grace_file_of_0_2_opens() {
    let primary = V0_2.start(|it| it);
    let follow = format!("replicaof 127.0.0.1 {}", primary.port());
    let mut server = V0_2.start(|it| it.config(LONG_GRACE).config(&follow));
    promote(&server).conn().ok("CONFIG REWRITE");
    assert_in_grace(&server, "failover");
    let file = server.dir().join(format!("dlock-grace-{}", server.port()));
    wait_until("the file", || file.exists());
    // A file that cannot be read starts a new grace, which would be this short.
    server.kill();
    add_config(&server, "dlock.failover-grace-ms 1000");
    V0_2.upgrade(&mut server);
    assert_in_grace(&server, "failover");
}
