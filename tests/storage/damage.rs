//! `RESTORE` payloads that are cut short, changed or from a newer release.

use crate::support::{Checks, start};
use dlock_harness::{Conn, Reply, Server};

/// The RDB version and the checksum.
const FOOTER: usize = 10;

/// A server that skips the checksum and does not compress, and a payload from it.
fn dump() -> (Server, Conn, Vec<u8>) {
    let (server, mut conn) = start();
    let dump = conn.expect(
        "CONFIG SET rdbcompression no
         DEBUG SET-SKIP-CHECKSUM-VALIDATION 1
         DLOCK.ACQUIRE k first 600000 SHARED MAXHOLD 900000 => token
         DLOCK.ACQUIRE k second 600000 SHARED => token
         DUMP k",
    );
    (server, conn, dump.bytes().to_vec())
}

fn restore(conn: &mut Conn, payload: &[u8]) -> Reply {
    conn.call_args(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"])
}

fn record_start(payload: &[u8]) -> usize {
    payload.windows(2).position(|bytes| bytes == b"\x01S").unwrap()
}

#[test]
fn a_payload_cut_anywhere_is_refused_and_changes_nothing() {
    let (_server, mut conn, payload) = dump();
    let (body, footer) = payload.split_at(payload.len() - FOOTER);
    for length in 1..body.len() {
        let reply = restore(&mut conn, &[&body[..length], footer].concat());
        assert_eq!(reply.code(), Some("ERR"), "{length} of {} bytes", body.len());
    }
    conn.expect_lock("k", &["first", "second"], &[]);
    assert_eq!(conn.stat("holds"), 2);
    assert_eq!(restore(&mut conn, &payload), "OK");
}

#[test]
fn a_newer_format_is_refused_and_named_in_the_log() {
    let (server, mut conn, payload) = dump();
    // The server's encoding version is in the last byte of the type's id.
    for position in [9, record_start(&payload)] {
        let mut newer = payload.clone();
        newer[position] += 3;
        assert_eq!(restore(&mut conn, &newer).code(), Some("ERR"));
    }
    for cause in ["the record has a bad encoding version", "the record has format 4"] {
        assert_eq!(server.log().matches(cause).count(), 1, "{cause}");
    }
}

#[test]
fn a_token_from_far_ahead_is_refused_and_does_not_move_the_counter() {
    let (_server, mut conn, mut payload) = dump();
    let token_at = record_start(&payload) + 10;
    let day = 24 * 3_600 * 1_000_000;
    let now = conn.token("DLOCK.ACQUIRE a o 1000");
    for (token, accepted) in [(now + 366 * day, false), (now + 364 * day, true)] {
        payload[token_at..][..7].copy_from_slice(&token.to_le_bytes()[..7]);
        assert_eq!(restore(&mut conn, &payload) == "OK", accepted);
        assert_eq!(conn.token(&format!("DLOCK.ACQUIRE {token} o 1000")) > token, accepted);
    }
}

#[test]
fn random_damage_leaves_a_lock_that_works_or_none() {
    let (_server, mut conn, payload) = dump();
    let (mut rng, record) =
        (fastrand::Rng::with_seed(4), record_start(&payload)..payload.len() - FOOTER);
    let mut accepted = 0;
    for _ in 0..1_000 {
        let mut damaged = payload.clone();
        damaged[rng.usize(record.clone())] = rng.u8(..);
        accepted += usize::from(restore(&mut conn, &damaged) == "OK");
        let again = conn.expect("DLOCK.INFO k\nDUMP k");
        if !again.is_null() {
            assert_eq!(restore(&mut conn, again.bytes()), "OK");
        }
    }
    assert!((100..900).contains(&accepted), "{accepted} were accepted");
}
