//! A crash leaves all the holds of a request for several keys, or none.

use crate::support::aof;
use crate::support::{Checks, counted_keys};
use dlock_harness::{Conn, Server, wait_until};

/// The owner and token of the holds, which must be the same on every key.
#[track_caller]
fn common_holds(conn: &mut Conn, keys: usize) -> Vec<(String, i64)> {
    let mut of = |key| -> Vec<_> {
        conn.holds(&format!("k{key}")).into_iter().map(|hold| (hold.owner, hold.token)).collect()
    };
    let first = of(0);
    (1..keys).for_each(|key| assert_eq!(of(key), first, "k{key} and k0"));
    first
}

#[test]
fn an_aof_that_is_cut_anywhere_has_all_or_none() {
    let server = Server::builder().config(aof::ALWAYS).start();
    let mut conn = server.conn();
    conn.expect(
        "DLOCK.MACQUIRE 3 k0 k1 k2 a 600000 => token
         DLOCK.MACQUIRE 3 k2 k1 k0 b 600000 MINHOLD 1 QUEUE 600000 ch => null
         DLOCK.MRELEASE 3 k0 k1 k2 a => [0,0,0]",
    );
    conn.wait_for_waiters("k0", 0);
    let path = server.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    let whole = std::fs::read(&path).unwrap();
    // A start for each byte would take minutes, so only the ends of commands get them all.
    let starts = (0..whole.len()).filter(|&at| whole[..at].ends_with(b"\r\n") && whole[at] == b'*');
    let ends: Vec<_> = starts.chain([whole.len()]).collect();
    let is_sampled =
        |cut: &usize| cut.is_multiple_of(13) || ends.iter().any(|end| end.abs_diff(*cut) <= 2);
    let mut seen = Vec::new();
    for cut in (0..=whole.len()).filter(is_sampled) {
        let builder = Server::builder().config("appendonly yes");
        let server = builder.file("appendonly.aof", &whole[..cut]).start();
        seen.extend(common_holds(&mut server.conn(), 3).into_iter().map(|hold| hold.0));
    }
    seen.dedup();
    assert_eq!(seen, ["a", "b"]);
}

#[test]
fn kill_9_under_load_leaves_all_or_none() {
    const KEYS: usize = 50;
    let mut server = Server::builder().config("appendonly yes\nappendfsync no").start();
    let keys = &counted_keys(KEYS);
    let mut survivors = 0;
    for _ in 0..8 {
        let mut conn = server.conn();
        std::thread::scope(|scope| {
            for (owner, mut conn) in [(); 4].map(|()| server.conn()).into_iter().enumerate() {
                let lines = [
                    format!("DLOCK.MACQUIRE {keys} {owner} 600000 WAIT 600000"),
                    format!("DLOCK.MRELEASE {keys} {owner}"),
                ];
                scope.spawn(move || {
                    lines.iter().cycle().take(100_000).all(|line| conn.try_call(line).is_ok())
                });
            }
            wait_until("some hand-overs", || conn.stat("contended_grants") > 500);
            server.kill();
        });
        server.restart();
        survivors += common_holds(&mut server.conn(), KEYS).len();
        server.conn().ok("FLUSHALL");
    }
    assert!(survivors > 0, "no crash came during a hold");
}

#[test]
fn a_grant_is_one_internal_command_that_clients_cannot_send() {
    let server = Server::builder().config(aof::ALWAYS).start();
    let mut conn = server.conn();
    conn.token("DLOCK.MACQUIRE 2 x y a 600000");
    assert_eq!(aof::names(&server), ["DLOCK.MAPPLY"]);
    let command = aof::commands(&server).remove(0);
    let args: Vec<&[u8]> = command.iter().map(Vec::as_slice).collect();
    conn.ok("FLUSHALL");
    assert_eq!(conn.call_args(&args).code(), Some("ERR"));
    let script: [&[u8]; 3] = [b"EVAL", b"return redis.call(unpack(ARGV))", b"0"];
    assert!(conn.call_args(&[&script, &args[..]].concat()).code().is_some());
    conn.expect("DBSIZE => 0");
}
