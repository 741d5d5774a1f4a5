//! Effects come without `MULTI`, as some servers replay a transaction as the default user.

use crate::failover::hand_overs;
use crate::support::Checks;
use crate::support::aof;
use dlock_harness::{Builder, Conn, Server, wait_until};

pub const DEFAULT_USER_OFF: &str = "user default off";

pub fn with_own_user() -> Builder {
    Server::builder().config(aof::ALWAYS).config("user app on >secret ~* &* +@all")
}

pub fn log_in(server: &Server) -> Conn {
    let mut conn = server.conn();
    conn.ok("AUTH app secret");
    // The harness cannot see this without logging in.
    wait_until("the data to load", || conn.call("PING") == "PONG");
    conn
}

#[test]
fn a_hand_over_is_one_command() {
    let server = Server::builder().config(aof::ALWAYS).start();
    let mut conn = server.conn();
    for case in hand_overs::ALL {
        conn.expect(case.setup);
        let before = aof::names(&server).len();
        conn.pipeline(case.lines);
        let sent = case.lines.iter().filter(|line| line.starts_with("DLOCK.")).count();
        let logged = aof::names(&server).split_off(before);
        assert_eq!(logged.len(), sent, "{}: {logged:?}", case.key);
    }
}

#[test]
fn hand_overs_survive_kill_9_with_the_default_user_off() {
    let mut server = with_own_user().config(DEFAULT_USER_OFF).start();
    hand_overs::run(&mut log_in(&server));
    server.restart();
    let mut conn = log_in(&server);
    for case in hand_overs::ALL {
        conn.expect_lock(case.key, case.holders, &[]);
        conn.expect(&format!("DLOCK.ACQUIRE {} other 1000 WAIT 1 => null", case.key));
    }
}

/// Has the timer hand over and renew many locks at once, then crashes the server.
fn the_timers_work_survives(mut server: Server) {
    const LEASE: i64 = 15_000;
    let renewed = |conn: &mut Conn, n: usize| {
        conn.holds(&format!("renewed:{n}")).iter().any(|it| it.held_ms + it.ttl_ms > LEASE + 1_000)
    };
    let mut conn = log_in(&server);
    let locks = 0..50;
    conn.pipeline(locks.clone().flat_map(|n| {
        [
            format!("DLOCK.ACQUIRE passed:{n} a 1500"),
            format!("DLOCK.ACQUIRE passed:{n} b 600000 QUEUE 600000 ch"),
            format!("DLOCK.ACQUIRE renewed:{n} a {LEASE} MAXHOLD 600000 AUTORENEW"),
        ]
    }));
    for n in locks.clone() {
        conn.wait_for_waiters(&format!("passed:{n}"), 0);
        wait_until("a renewal", || renewed(&mut conn, n));
    }
    server.kill();
    assert!(!aof::names(&server).contains(&"MULTI".into()), "the AOF has a transaction");
    server.restart();
    let mut conn = log_in(&server);
    for n in locks {
        conn.expect_lock(&format!("passed:{n}"), &["b"], &[]);
        assert!(renewed(&mut conn, n), "lock {n} lost its renewal");
    }
}

#[test]
fn the_timers_work_survives_kill_9_with_the_default_user_off() {
    the_timers_work_survives(with_own_user().config(DEFAULT_USER_OFF).start());
}

#[test]
fn the_timers_work_survives_kill_9_once_the_default_user_has_lost_its_rights() {
    let server = with_own_user().start();
    log_in(&server).expect("CONFIG SET hz 100\nACL SETUSER default -@all\nCONFIG REWRITE");
    the_timers_work_survives(server);
}

#[test]
fn the_log_warns_of_a_default_user_that_cannot_replay_the_aof() {
    let server = with_own_user().config(DEFAULT_USER_OFF).start();
    wait_until("the warning", || {
        server.log().lines().any(|line| line.contains("<dlock>") && line.contains("default user"))
    });
}

#[test]
fn grants_of_several_keys_survive_kill_9_with_the_default_user_off() {
    let mut server = with_own_user().config(DEFAULT_USER_OFF).start();
    let mut conn = log_in(&server);
    conn.expect(
        "DLOCK.MACQUIRE 2 v w a 600000 => token
         DLOCK.MACQUIRE 3 u v w b 600000 QUEUE 600000 ch => null
         DLOCK.MRELEASE 2 v w a => [0,0]
         DLOCK.MACQUIRE 2 x y a 50 MINHOLD 100 => token
         DLOCK.MACQUIRE 3 x y z b 600000 WAIT 600000 => token",
    );
    server.restart();
    log_in(&server).expect("DLOCK.MRENEW 6 u v w x y z b 700000 => 700000");
}

#[test]
fn a_resend_safe_release_is_one_short_record_in_the_aof() {
    let mut server = Server::builder().config(aof::ALWAYS).start();
    let replica = Server::builder().start_replica_of(server.port());
    let mut conn = server.conn();
    conn.expect("DLOCK.ACQUIRE shared b 600000 SHARED");
    for (key, mode) in [("k", ""), ("shared", "SHARED")] {
        let token = conn.token(&format!("DLOCK.ACQUIRE {key} a 600000 {mode}"));
        let before = aof::names(&server).len();
        let release = format!("DLOCK.RELEASE {key} a TOKEN {token} DEPTH 0 => 0");
        conn.expect(&format!("{release}\n{release}"));
        assert_eq!(aof::names(&server).split_off(before), ["DLOCK.APPLY"]);
    }
    replica.catch_up_with(&server);
    server.restart();
    for mut conn in [server.conn(), replica.conn()] {
        conn.expect_lock("k", &[], &[]);
        conn.expect_lock("shared", &["b"], &[]);
    }
}
