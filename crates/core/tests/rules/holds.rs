//! Holds on several keys, their receipts, and their watches.

use crate::host::{Command, Host, name};
use dlock_core::Refusal::{NotHeldFree, NotHeldKept, NotHeldTaken};
use dlock_core::limits::{MAX_DEPTH, MAX_KEYS, STEPS_PER_TRANSACTION};
use dlock_core::request::Claim;
use dlock_core::{Event, Hold, Mode, Origin, Priority, Time, codec};

#[test]
fn a_resend_gets_its_token_only_if_one_hold_has_all_its_keys() {
    let mut host = Host::new();
    let token = host.token("ACQUIRE a,b o 1000");
    assert_eq!(host.token("ACQUIRE b,a o 1000 IDEMPOTENT"), token);
    host.expect(
        "ACQUIRE a,b,c o 1000 IDEMPOTENT => HELD
         ACQUIRE c o 1000 => token
         ACQUIRE a,b,c o 1000 IDEMPOTENT => HELD",
    );
}

#[test]
fn a_release_of_several_keys_is_resent_with_the_same_reply() {
    let mut host = Host::new();
    let token = host.token("ACQUIRE a,c o 1000");
    let release = |keys| format!("MRELEASE {keys} o TOKEN {token} DEPTH 0");
    let replies = ["a,b,c", "a,b,c", "a,b,c", "a,b,d"].map(|keys| host.call(1, &release(keys)));
    assert_eq!(replies, ["ac", "ac", "ac", ""]);
}

#[test]
fn a_release_of_several_keys_leaves_one_level_of_each() {
    let mut host = Host::new();
    host.expect("ACQUIRE a,b o 1000 => token\nREENTER b o => 2\nMRELEASE a,b o => ab");
    assert_eq!((host.holders("a").len(), host.holders("b").len()), (0, 1));
    host.expect("RELEASE b o => 0");
}

#[test]
fn an_owner_is_told_why_it_does_not_hold() {
    let mut host = Host::new();
    host.expect("ACQUIRE k o 10 SHARED MINHOLD 20 => token\nACQUIRE k other 30 SHARED => token");
    let mut refusal = |ms| {
        host.ms = ms;
        let (id, now) = (host.keys.get("k").copied(), host.now());
        let claim = Claim { owner: b"o", token: None };
        host.engine.check(name("k"), id, claim, true, now).err()
    };
    assert!(matches!(
        [9, 19, 20, 30].map(&mut refusal),
        [None, Some(NotHeldKept), Some(NotHeldTaken), Some(NotHeldFree)]
    ));
}

#[test]
fn a_minimum_hold_is_announced_as_free_when_its_time_is_over() {
    let mut host = Host::new();
    host.expect("ACQUIRE k o 1000 MINHOLD 50 => token\nRELEASE k o => 0\n49");
    assert_eq!(host.events["k"], [Event::Acquired, Event::Released]);
    host.expect("50");
    assert_eq!(host.events["k"][2..], [Event::Free]);
}

#[test]
fn the_watchdog_writes_under_a_megabyte_a_second_for_any_request() {
    for (keys, owner) in [(1, 1), (1, 1_024), (MAX_KEYS, 1), (MAX_KEYS, 1_024)] {
        let mut host = Host::new();
        let names: Vec<_> = (0..keys).map(|key| format!("{key:03}")).collect();
        let (names, owner) = (names.join(","), "o".repeat(owner));
        host.token(&format!("ACQUIRE {names} {owner} 1 MAXHOLD 600000 AUTORENEW"));
        (host.replicated_bytes, host.stream) = (0, Vec::new());
        (1..=300).for_each(|tick| host.expect(&(10 * tick).to_string()));
        // With the command around each record.
        let bytes = host.replicated_bytes + 48 * host.stream.len();
        assert!(bytes < 3_000_000, "{keys} keys: {bytes} bytes in 3 s");
        assert_eq!(host.engine.hold_count(), keys);
    }
}

#[test]
fn a_freed_lock_loses_its_watches_and_a_crowded_one_a_few_at_a_time() {
    for readers in [3, 4_200] {
        let mut host = Host::new();
        for n in 0..readers {
            host.token(&format!("ACQUIRE k {n} 1000 SHARED MAXHOLD 9000 AUTORENEW"));
        }
        host.delete("k", false);
        let mut counts = vec![host.engine.watch_count()];
        while host.step() {
            counts.push(host.engine.watch_count());
        }
        assert_eq!(counts[0], if readers == 3 { 0 } else { readers });
        assert!(counts.windows(2).all(|pair| pair[0] - pair[1] <= STEPS_PER_TRANSACTION));
        assert_eq!(host.engine.watch_count(), 0);
    }
}

#[test]
fn a_restore_that_fails_leaves_the_watch_of_the_lock_that_it_copied() {
    let mut host = Host::new();
    host.token("ACQUIRE k o 1000 MAXHOLD 9000 AUTORENEW");
    let (dump, now) = (host.dump("k").unwrap(), host.now());
    let copy = host.engine.load(name("k"), &dump, Origin::Client, now);
    host.engine.freed(copy.unwrap(), host.now().time);
    assert_eq!(host.engine.watch_count(), 1);
}

#[test]
fn a_restored_lock_is_written_again_with_the_date_of_its_restore() {
    let mut host = Host::new();
    host.token("ACQUIRE k o 1000");
    let dump = host.dump("k").unwrap();
    host.ms = 500;
    host.run(&Command::Restore("copy".into(), dump));
    host.stream.clear();
    host.run_timer();
    let expected = [("copy".to_owned(), host.dump("copy").unwrap())];
    assert!(matches!(&host.stream[..], [Command::Apply(records)] if *records == expected));
}

#[test]
fn a_renamed_lock_is_found_by_a_scan_and_ends_on_time() {
    let mut host = Host::new();
    host.token("ACQUIRE k o 1000");
    host.run(&Command::Rename("k".into(), "new".into()));
    assert!(host.engine.has_missing_locks());
    host.run_timer();
    assert!(!host.engine.has_missing_locks());
    host.expect("1000");
    assert_eq!(host.events["new"], [Event::Expired, Event::Free]);
    host.expect("5000");
    assert!(host.comes_to_rest());
}

#[test]
fn a_scan_that_has_not_found_a_lock_rests_for_32_times_its_work() {
    for (worked, rest) in [(0, 5), (2, 64)] {
        let mut host = Host::new();
        host.token("ACQUIRE k o 1000");
        host.run(&Command::Rename("k".into(), "new".into()));
        host.keys.clear();
        host.run_timer();
        host.engine.scanned(Time(0), Time(0).plus_ms(worked));
        assert_eq!(host.engine.next_due(Priority::Routine), Time(0).plus_ms(worked + rest));
    }
}

#[test]
fn a_release_that_changes_nothing_writes_nothing_and_leaves_other_receipts() {
    let mut host = Host::new();
    let release = format!("RELEASE k o TOKEN {} DEPTH 0 => 0", host.token("ACQUIRE k o 1000"));
    host.expect(&format!("{release}\nACQUIRE a o 1000 => token"));
    host.stream.clear();
    assert_eq!(host.call(1, "MRELEASE x,y stranger"), "");
    host.expect(&format!("RELEASE a o DEPTH 1 => 1\n{release}"));
    assert_eq!(host.stream.len(), 0);
}

#[test]
fn the_greatest_depth_is_reached_and_not_passed() {
    let mut host = Host::new();
    host.token("ACQUIRE k o 1000");
    let hold = Hold { depth: MAX_DEPTH - 1, ..host.view("k").holders().next().unwrap().1 };
    let record = codec::record_of(Mode::Exclusive, [(&b"o"[..], hold)], host.now());
    host.run(&Command::Restore("k".into(), record.to_vec()));
    host.expect(&format!("REENTER k o => {MAX_DEPTH}\nREENTER k o => ERR"));
}

#[test]
fn many_evicted_locks_stay_taken_and_are_forgotten_after_their_leases() {
    let mut host = Host::new();
    for key in (0..1_000).map(|key| key.to_string()) {
        host.token(&format!("ACQUIRE {key} o 1000"));
        host.delete(&key, true);
    }
    host.expect("999\nACQUIRE 0 next 1 => busy\nACQUIRE 999 next 1 => busy");
    (1..=100).for_each(|tick| host.expect(&(1_000 * tick).to_string()));
    assert_eq!(host.engine.eviction_count(), 0);
}
