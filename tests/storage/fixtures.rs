//! Files in each stored format, which every later build must open whole.

use crate::support::{Checks, weights};
use crate::support::{sample, sample_v2, sample_v3};
use dlock_harness::{Builder, Conn, Playback, Server, project_root};
use std::time::{SystemTime, UNIX_EPOCH};

/// Each file, and how a server is made to load it.
const FILES: [(&str, &str); 3] = [
    ("dump.rdb", "dbfilename dump.rdb"),
    ("stream.aof", "appendonly yes\nappendfilename stream.aof"),
    ("rewritten.aof", "appendonly yes\nappendfilename rewritten.aof"),
];

struct Format {
    folder: &'static str,
    keys: &'static [&'static str],
    assert_whole: fn(&mut Conn, tokens: &[i64], age_ms: i64),
}

const FORMATS: [Format; 3] = [
    Format { folder: "v1", keys: &sample::KEYS, assert_whole: sample::assert_whole },
    Format { folder: "v2", keys: &sample_v2::KEYS, assert_whole: sample_v2::assert_whole },
    Format { folder: "v3", keys: &sample_v3::KEYS, assert_whole: sample_v3::assert_whole },
];

impl Format {
    fn read(&self, name: &str) -> Vec<u8> {
        let folder = project_root().join("tests/fixtures").join(self.folder);
        std::fs::read(folder.join(name)).expect(name)
    }

    fn tokens(&self) -> Vec<i64> {
        let text = String::from_utf8(self.read("tokens.txt")).unwrap();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// A server whose clock reads `age_ms` after the first grant, whose token says when that was.
    fn aged(&self, age_ms: i64) -> Builder {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
        Server::builder().clock_shift_ms(self.tokens()[0] / 1_000 + age_ms - now_ms)
    }

    fn load(&self, (name, config): (&str, &str), age_ms: i64) -> Server {
        println!("{}/{name}", self.folder);
        self.aged(age_ms).config(config).file(name, self.read(name)).start()
    }

    fn check(&self, server: &Server, age_ms: i64) {
        (self.assert_whole)(&mut server.conn(), &self.tokens(), age_ms);
    }
}

#[test]
fn rdb_and_aof_files_open_whole() {
    // Past the first lease of the holds that were renewed, and short of the end of any hold.
    let age_ms = 200_000;
    for format in FORMATS {
        for file in FILES {
            format.check(&format.load(file, age_ms), age_ms);
        }
    }
}

#[test]
fn a_year_later_the_files_open_and_their_holds_have_ended() {
    for format in FORMATS {
        for file in FILES {
            let server = format.load(file, 365 * 86_400_000);
            let mut conn = server.conn();
            for key in format.keys {
                conn.expect(&format!("DLOCK.CHECK {key} a => -NOTHELD"));
                conn.wait_until_gone(key);
            }
        }
    }
}

#[test]
fn dump_payloads_restore_whole() {
    for format in FORMATS {
        let server = format.aged(0).start();
        let mut conn = server.conn();
        for key in format.keys {
            let payload = format.read(&format!("{key}.dump"));
            assert_eq!(conn.call_args(&[b"RESTORE", key.as_bytes(), b"0", &payload]), "OK");
        }
        format.check(&server, 0);
    }
}

#[test]
fn the_replication_stream_applies_whole() {
    for format in FORMATS {
        // A primary sends its replicas the commands that it writes to its AOF.
        let mut playback = Playback::to(format.aged(0).config("dlock.failover-grace-ms 0"));
        playback.play(&format.read("stream.aof"));
        playback.replica.conn().ok("REPLICAOF NO ONE");
        format.check(&playback.replica, 0);
    }
}

#[test]
fn the_modules_own_files_bring_back_long_holds_and_a_grace() {
    let files = Format { folder: "files-v1", keys: &[], assert_whole: |_, _, _| () };
    let (mut server, tokens) = (files.aged(1_000).start(), files.tokens());
    server.kill();
    for ending in ["state", "holds"] {
        let path = server.dir().join(format!("dlock-{}.{ending}", server.port()));
        std::fs::write(path, files.read(&format!("dlock.{ending}"))).unwrap();
    }
    server.restart();
    let mut conn = server.conn();
    let holds = [conn.holds("plain"), conn.holds("readers")].concat();
    let holds = holds.iter().map(|hold| (hold.owner.as_str(), hold.token, hold.depth));
    let expected = [("alice", tokens[0], 2), ("alice", tokens[1], 1), ("bob", tokens[2], 1)];
    assert_eq!(Vec::from_iter(holds), expected);
    assert_eq!(weights(&mut conn, "readers", "holders"), [1, 3]);
    assert!((1..=25_000).contains(&conn.stat("grace_left_ms")));
    conn.expect("DLOCK.GRACE END\nDBSIZE => 2\nSELECT 1\nDBSIZE => 0");
    assert!(conn.token("DLOCK.ACQUIRE new o 1000") > tokens[2]);
    assert!(!server.log().contains("cannot be read"));
}
