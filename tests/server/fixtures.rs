//! Files in stored format 1, which every later build must open whole.

use crate::sample;
use crate::support::Checks;
use dlock_harness::{Builder, Playback, Server, project_root};
use std::time::{SystemTime, UNIX_EPOCH};

/// Each file, and how a server is made to load it.
const FILES: [(&str, &str); 3] = [
    ("dump.rdb", "dbfilename dump.rdb"),
    ("stream.aof", "appendonly yes\nappendfilename stream.aof"),
    ("rewritten.aof", "appendonly yes\nappendfilename rewritten.aof"),
];

fn read(name: &str) -> Vec<u8> {
    std::fs::read(project_root().join("tests/fixtures/v1").join(name)).expect(name)
}

fn tokens() -> Vec<i64> {
    String::from_utf8_lossy(&read("tokens.txt")).lines().map(|line| line.parse().unwrap()).collect()
}

/// A server whose clock reads `age_ms` after the first grant, whose token says when that was.
fn aged(age_ms: i64) -> Builder {
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    Server::builder().clock_shift_ms(tokens()[0] / 1_000 + age_ms - now_ms)
}

fn load((name, config): (&str, &str), age_ms: i64) -> Server {
    println!("{name}");
    aged(age_ms).config(config).file(name, read(name)).start()
}

#[test]
fn rdb_and_aof_files_open_whole() {
    // Past the first lease of the holds that were renewed, and short of the end of any hold.
    let age_ms = 200_000;
    for file in FILES {
        sample::assert_whole(&mut load(file, age_ms).conn(), &tokens(), age_ms);
    }
}

#[test]
fn a_year_later_the_files_open_and_their_holds_have_ended() {
    for file in FILES {
        let server = load(file, 365 * 86_400_000);
        let mut conn = server.conn();
        for key in sample::KEYS {
            conn.expect(&format!("DLOCK.CHECK {key} a => -NOTHELD"));
            conn.wait_until_gone(key);
        }
    }
}

#[test]
fn dump_payloads_restore_whole() {
    let server = aged(0).start();
    let mut conn = server.conn();
    for key in sample::KEYS {
        let payload = read(&format!("{key}.dump"));
        assert_eq!(conn.call_args(&[b"RESTORE", key.as_bytes(), b"0", &payload]), "OK");
    }
    sample::assert_whole(&mut conn, &tokens(), 0);
}

#[test]
fn the_replication_stream_applies_whole() {
    // A primary sends its replicas the commands that it writes to its AOF.
    let mut playback = Playback::to(aged(0).config("dlock.failover-grace-ms 0"));
    playback.play(&read("stream.aof"));
    let mut conn = playback.replica.conn();
    conn.ok("REPLICAOF NO ONE");
    sample::assert_whole(&mut conn, &tokens(), 0);
}
