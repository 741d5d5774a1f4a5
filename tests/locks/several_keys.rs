//! `MACQUIRE`, `MRENEW` and `MRELEASE` where nobody waits, and the limits of their options.

use crate::support::{Checks, Messages, close, counted_keys, digest, start, weights};
use dlock_harness::wait_until;

#[test]
fn the_holds_start_together_with_one_token_and_are_then_ordinary() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let token = conn.token("DLOCK.MACQUIRE 4 x y x z a 600000");
    events.expect(&["acquired x", "acquired y", "acquired z"]);
    conn.expect(&format!(
        "DLOCK.CHECK x a TOKEN {token} => 500000..600000
         DLOCK.REENTER y a TOKEN {token} => 2
         DLOCK.RENEW z a 900000 TOKEN {token} => 900000
         DLOCK.RELEASE x a TOKEN {token} => 0
         DLOCK.ACQUIRE y b 1000 => null"
    ));
    events.expect(&["released x", "free x"]);
    assert!(conn.token("DLOCK.MACQUIRE 1 x b 600000") > token);
    assert_eq!(conn.stat("holds"), 3);
}

#[test]
fn one_key_that_cannot_be_had_leaves_all_alone() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE busy b 600000\nDLOCK.ACQUIRE own a 600000\nSET text v");
    let (before, mut events) = (digest(&server), Messages::events(&server));
    conn.ok("WATCH x y busy own");
    for (key, reply) in [("busy", "null"), ("own", "-HELD"), ("text", "-WRONGTYPE")] {
        for keys in [format!("{key} x y"), format!("x {key} y"), format!("x y {key}")] {
            conn.expect(&format!("DLOCK.MACQUIRE 3 {keys} a 600000 => {reply}"));
        }
    }
    conn.expect(
        "DLOCK.MACQUIRE 2 busy own a 600000 WAIT 600000 => -HELD
         DLOCK.MACQUIRE 2 busy text a 600000 WAIT 600000 => -WRONGTYPE
         DLOCK.MACQUIRE 2 x own a 600000 SHARED => -WRONGMODE",
    );
    assert_eq!(conn.multi(&["PING"]).len(), 1);
    assert_eq!((digest(&server), conn.stat("waiters")), (before, 0));
    events.expect(&[]);
}

#[test]
fn the_options_apply_to_every_key() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.MACQUIRE 2 x y a 600000 SHARED LIMIT 3 WEIGHT 2 MAXHOLD 700000 => token
         DLOCK.MACQUIRE 2 y z b 600000 SHARED LIMIT 3 MINHOLD 600000 => token
         DLOCK.MACQUIRE 2 x y c 600000 SHARED LIMIT 3 => null
         DLOCK.MACQUIRE 2 w x c 600000 => null
         DLOCK.MACQUIRE 3 x y z c 600000 SHARED => token
         DLOCK.RENEW x a 900000 => 600000..700000
         DLOCK.RENEW y a 900000 => 600000..700000
         DLOCK.MRELEASE 2 y z b => [0,0]",
    );
    assert_eq!(weights(&mut conn, "y", "holders"), [2, 1, 1]);
    conn.expect_lock("z", &["b", "c"], &[]);
    let reply = conn.expect("DLOCK.MACQUIRE 2 p q * 600000");
    let [token, owner] = reply.items() else { panic!("{reply:?}") };
    conn.expect(&format!("DLOCK.MRELEASE 2 p q {} TOKEN {} => [0,0]", owner.text(), token.int()));
}

#[test]
fn an_idempotent_resend_needs_all_the_keys_under_one_token() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.MACQUIRE 2 x y a 600000 IDEMPOTENT");
    conn.expect(&format!(
        "DLOCK.MACQUIRE 2 y x a 900000 IDEMPOTENT => {token}
         DLOCK.CHECK x a => 800000..900000
         DLOCK.CHECK y a => 800000..900000
         DLOCK.MACQUIRE 3 x y z a 600000 IDEMPOTENT => -HELD
         DLOCK.ACQUIRE z a 600000 => token
         DLOCK.MACQUIRE 3 x y z a 600000 IDEMPOTENT => -HELD
         DLOCK.MRELEASE 3 x y z a => [0,0,0]"
    ));
}

#[test]
fn mrenew_renews_all_or_none_and_replies_the_least_time() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.MACQUIRE 2 x y a 600000");
    conn.expect(&format!(
        "DLOCK.ACQUIRE capped a 600000 MAXHOLD 700000 => token
         DLOCK.ACQUIRE theirs b 600000 => token
         SET text v
         DLOCK.MRENEW 3 x y free a 900000 => -NOTHELD
         DLOCK.MRENEW 3 x y theirs a 900000 => -NOTHELD
         DLOCK.MRENEW 3 x y text a 900000 => -WRONGTYPE
         DLOCK.MRENEW 3 x y capped a 900000 TOKEN {token} => -NOTHELD
         DLOCK.CHECK x a => 500000..600000
         DLOCK.MRENEW 3 x capped y a 900000 => 600001..700000
         DLOCK.MRENEW 3 x y x a 1 TOKEN {token} => 800000..900000"
    ));
}

#[test]
fn autorenew_keeps_every_key_until_the_connection_closes() {
    let (server, mut conn) = start();
    let mut holder = server.conn();
    holder.expect(
        "DLOCK.MACQUIRE 2 w x a 2000 MAXHOLD 600000 AUTORENEW => token
         DLOCK.MACQUIRE 2 y z a 2000 MAXHOLD 600000 => token
         DLOCK.MRENEW 2 y z a 2000 AUTORENEW => 1..2000",
    );
    let keys = ["w", "x", "y", "z"];
    wait_until("all to outlast a lease", || {
        keys.iter().all(|key| conn.holds(key)[0].held_ms > 2_500)
    });
    close(&server, holder);
    keys.iter().for_each(|key| conn.wait_until_gone(key));
}

#[test]
fn mrelease_releases_what_it_can_and_answers_for_each_key() {
    let (server, mut conn) = start();
    conn.expect(
        "DLOCK.MACQUIRE 3 x y nested a 600000 => token
         DLOCK.REENTER nested a => 2
         DLOCK.ACQUIRE theirs b 600000 => token
         SET text v",
    );
    let mut events = Messages::events(&server);
    conn.expect(
        "DLOCK.MRELEASE 2 x nested a DEPTH 0 => -WRONGDEPTH
         DLOCK.MRELEASE 2 x y a TOKEN 5 => [null,null]
         DLOCK.MRELEASE 8 x free nested theirs text nested y x a => [0,null,1,null,null,1,0,0]
         DLOCK.MRELEASE 2 x y a => [null,null]
         DLOCK.CHECK theirs b => 1..600000
         GET text => v",
    );
    let mut seen = events.drain();
    seen.sort();
    assert_eq!(seen, ["free x", "free y", "released x", "released y"]);
}

#[test]
fn a_resent_mrelease_replies_the_same_and_spares_a_later_hold() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.MACQUIRE 3 x y lost a 600000");
    let release =
        format!("DLOCK.MRELEASE 4 x lost y never a TOKEN {token} DEPTH 0 => [0,null,0,null]");
    conn.expect(&format!(
        "DEL lost\n{release}\n{release}\nDLOCK.MACQUIRE 2 x y a 600000\n{release}"
    ));
    conn.expect("DLOCK.MRENEW 2 x y a 700000 => 700000");
}

#[test]
fn a_thousand_keys_are_granted_handed_over_and_expire() {
    let (server, mut conn) = start();
    let (keys, mut messages) = (counted_keys(1_000), Messages::on(&server, "mine"));
    conn.expect(&format!(
        "DLOCK.MACQUIRE {keys} a 600000 HOLDING 1000 {} => token
         DLOCK.MRENEW {keys} a 700000 => 700000
         DLOCK.MACQUIRE {keys} b 50 QUEUE 600000 mine => null
         DLOCK.MACQUIRE {keys} c 600000 QUEUE 600000 mine => null
         DLOCK.MRELEASE {keys} a => [{}]",
        ["7"; 1_000].join(" "),
        ["0"; 1_000].join(","),
    ));
    assert!(messages.recv().ends_with(" granted b k0"));
    assert!(messages.recv().ends_with(" granted c k0"));
    conn.expect(&format!("DLOCK.MRENEW {keys} c 700000 => 700000"));
    assert_eq!((conn.stat("holds"), conn.stat("waiters")), (1_000, 0));
}

#[test]
fn bad_input_is_refused_at_once_and_changes_nothing() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.MACQUIRE 2 k0 k1 a 600000\nCONFIG SET dlock.max-lease-ms 700000");
    let (before, mut events) = (digest(&server), Messages::events(&server));
    let too_many = counted_keys(1_001);
    for keys in
        ["0", "0 k0", "-1 k0", "x k0", "1.5 k0", "9 k0", "99999999999999999999 k0", &too_many]
    {
        conn.expect(&format!(
            "DLOCK.MACQUIRE {keys} b 1000 WAIT 600000 => -ERR
             DLOCK.MRENEW {keys} a 700000 => -ERR
             DLOCK.MRELEASE {keys} a => -ERR"
        ));
    }
    let tokens = format!("HOLDING 1001 {}", ["7"; 1_001].join(" "));
    let options = "KEEP,KEEP 0,KEEP -1,KEEP x,KEEP 300001,KEEP 1 KEEP 1,MINHOLD,MINHOLD 0,\
        MINHOLD -1,MINHOLD 700001,MINHOLD 1 MINHOLD 1,WEIGHT 1,SHARED WEIGHT 1,\
        SHARED LIMIT 3 WEIGHT,SHARED LIMIT 3 WEIGHT 0,SHARED LIMIT 3 WEIGHT -1,\
        SHARED LIMIT 3 WEIGHT 1 WEIGHT 1,HOLDING,HOLDING -1,HOLDING 1,HOLDING 2 7,HOLDING 1 x,\
        HOLDING 1 7 7,HOLDING 1 7 HOLDING 1 7,AUTORENEW,QUEUE 1000 ch";
    for command in ["DLOCK.ACQUIRE k0", "DLOCK.ACQUIRE free", "DLOCK.MACQUIRE 2 free k0"] {
        for option in options.split(',').chain([&*tokens]) {
            conn.expect(&format!("{command} b 1000 WAIT 600000 {option} => -ERR"));
        }
        conn.expect(&format!("{command} * 1000 KEEP 1000 => -ERR\n{command} b 700001 => -ERR"));
        let refusal = conn.call(&format!("{command} b 1000 MINHOLD 700001"));
        assert!(refusal.error().contains("dlock.max-lease-ms"), "{refusal:?}");
    }
    conn.expect(
        "DLOCK.MACQUIRE 2 x y b => -ERR
         DLOCK.MRENEW 2 k0 k1 a => -ERR
         DLOCK.MRENEW 2 k0 k1 a 0 => -ERR
         DLOCK.MRENEW 2 k0 k1 a 700001 => -ERR
         DLOCK.MRENEW 2 k0 k1 a 700000 AUTORENEW => -ERR
         DLOCK.MRELEASE 2 k0 k1 => -ERR
         DLOCK.MRELEASE 2 k0 k1 a DEPTH -1 => -ERR
         DLOCK.MRELEASE 1 k0 a more => -ERR
         DLOCK.DOWNGRADE k0 => -ERR
         DLOCK.DOWNGRADE k0 a TOKEN => -ERR
         DLOCK.DOWNGRADE k0 a DEPTH 1 => -ERR
         DLOCK.CHECK k0 a => 500000..600000",
    );
    assert_eq!((digest(&server), conn.stat("waiters")), (before, 0));
    events.expect(&[]);
}
