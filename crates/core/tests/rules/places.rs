//! Who gets a place in a queue, and what ends one that is kept.

use crate::host::Host;
use dlock_core::Outcome::Superseded;
use dlock_core::limits::STEPS_PER_TRANSACTION;

#[test]
fn each_key_of_a_waiter_counts_against_the_limit() {
    Host::with(|it| it.max_waiters = 5).expect(
        "ACQUIRE k holder 1000 => token
         ACQUIRE k,x,y a 1000 KEEP 1000 => busy
         ACQUIRE k,x,y b 1000 KEEP 1000 => QUEUEFULL
         ACQUIRE k,z b 1000 KEEP 1000 => busy
         ACQUIRE k c 1000 KEEP 1000 => QUEUEFULL
         ACQUIRE k,z b 1000 KEEP 1000 => busy",
    );
}

#[test]
fn waiters_take_a_quarter_of_the_memory_and_a_new_request_only_what_it_adds() {
    // Each of these waiters is taken for 2,048 bytes.
    let owner = |n: usize| format!("{n:0255}");
    for (max_memory, room) in [(4 << 20, 512), (1, 128)] {
        let mut host = Host::new();
        host.engine.set_max_memory(max_memory);
        host.expect("ACQUIRE k holder 1000 => token");
        (0..room).for_each(|n| host.expect(&format!("ACQUIRE k {} 1 KEEP 9 => busy", owner(n))));
        host.expect(&format!(
            "ACQUIRE k one-more 1 KEEP 9 => OOM
             ACQUIRE k {0} 1 KEEP 9 => busy
             ACQUIRE k {0} 1 QUEUE 9 channel => OOM",
            owner(0)
        ));
        host.engine.set_max_memory(0);
        host.expect("ACQUIRE k one-more 1 KEEP 9 => busy");
    }
}

#[test]
fn an_owner_waits_for_one_set_of_keys_and_a_try_for_another_leaves_its_place() {
    let mut host = Host::new();
    host.expect(
        "ACQUIRE a holder 1000 => token
         ACQUIRE a,b o 1000 KEEP 1000 => busy
         ACQUIRE a,c o 1000 KEEP 1000 => ERR
         ACQUIRE a,b,c o 1000 KEEP 1000 => ERR
         ACQUIRE a o 1000 => busy",
    );
    assert_eq!(host.waiters("b"), ["o"]);
    host.expect("ACQUIRE b,a o 1000 => busy");
    assert_eq!(host.engine.waiter_count(), 0);
}

#[test]
fn a_deadlock_ends_a_kept_place_but_not_a_wait() {
    for (first, left) in [("KEEP 1000 => busy", 0), ("QUEUE 1000 c => waiting", 1)] {
        let mut host = Host::new();
        let [a, b] = ["x a", "y b"].map(|it| host.token(&format!("ACQUIRE {it} 1000")));
        host.expect(&format!(
            "ACQUIRE y a 1000 {first}
             ACQUIRE x b 1000 QUEUE 1000 c HOLDING 1 {b} => waiting
             7
             ACQUIRE y a 1000 KEEP 1000 HOLDING 1 {a} => DEADLOCK"
        ));
        assert_eq!((host.waiters("y").len(), host.engine.stats().deadlocks), (left, 1));
        let cycle = "y a 7: 'a' waits for 'y', held by 'b'; 'b' waits for 'x', held by 'a'";
        assert_eq!(host.incidents(), [cycle]);
    }
}

#[test]
fn an_override_ends_the_places_that_were_kept_then_and_an_eviction_ends_none() {
    for (evicted, left) in [(false, &["later"][..]), (true, &["absent", "later"])] {
        let mut host = Host::new();
        host.expect("ACQUIRE k holder 1000 => token\nACQUIRE k absent 1 KEEP 1000 => busy");
        host.call(2, "ACQUIRE k later 1 QUEUE 1000 c KEEP 1000");
        host.delete("k", evicted);
        host.engine.client_closed(2, host.now().time);
        host.run_timer();
        assert_eq!(host.waiters("k"), left);
    }
}

#[test]
fn a_flush_ends_kept_places_a_few_at_a_time_and_spares_an_owner_that_comes_back() {
    const PLACES: usize = 4 * STEPS_PER_TRANSACTION;
    let mut host = Host::new();
    host.expect("ACQUIRE k holder 1 => token");
    (0..PLACES).for_each(|n| host.expect(&format!("ACQUIRE k {n} 1 KEEP 1000 => busy")));
    host.engine.flushed(Some(1), host.now().time);
    assert_eq!(host.engine.waiter_count(), PLACES);
    host.engine.flushed(Some(0), host.now().time);
    assert_eq!(host.engine.waiter_count(), PLACES - STEPS_PER_TRANSACTION);
    host.expect("ACQUIRE k 1000 1 KEEP 1000 => busy\n0");
    assert_eq!(host.waiters("k"), ["1000"]);
}

#[test]
fn a_closed_connection_loses_its_waits_and_watches_a_few_at_a_time() {
    const MANY: usize = 2 * STEPS_PER_TRANSACTION;
    for request in ["k o# 1000 QUEUE 1000 c", "# o 300 MAXHOLD 9000 AUTORENEW"] {
        let mut host = Host::new();
        host.expect("ACQUIRE k holder 1000 => token");
        for n in 0..MANY {
            host.call(2, &format!("ACQUIRE {}", request.replace('#', &n.to_string())));
        }
        let left = |host: &Host| host.engine.waiter_count() + host.engine.watch_count();
        host.engine.client_closed(2, host.now().time);
        assert_eq!(left(&host), MANY - STEPS_PER_TRANSACTION);
        host.run_timer();
        assert_eq!(left(&host), 0);
    }
}

#[test]
fn the_end_of_a_block_ends_only_the_wait_of_that_connection() {
    let mut host = Host::new();
    host.expect("ACQUIRE k holder 1000 => token\nACQUIRE k o 1000 WAIT 1000 => waiting");
    host.call(2, "ACQUIRE k o 1000 WAIT 1000");
    assert_eq!(host.wakes, [("k".into(), "o".into(), Superseded)]);
    let id = host.latest_waiter.unwrap();
    for (client, left) in [(1, 1), (2, 0)] {
        host.engine.wait_abandoned(id, client, host.now().time);
        assert_eq!(host.engine.waiter_count(), left);
    }
}

#[test]
fn a_wait_is_as_old_as_its_place() {
    let mut host = Host::new();
    host.expect("ACQUIRE k holder 1000 => token\nACQUIRE k o 1 KEEP 100 => busy");
    host.expect("70\nACQUIRE k o 1 KEEP 100 => busy\n140");
    assert_eq!(host.view("k").longest_wait(), 140);
}
