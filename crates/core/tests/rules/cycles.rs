//! The edges of what counts as a deadlock. In each case `a` closes a cycle through `b`, or nearly.

use crate::host::Host;

/// `b` holds `y`. Returns the options with which it keeps that while it waits.
fn b_holds(host: &mut Host) -> String {
    format!("HOLDING 1 {}", host.token("ACQUIRE y b 1000"))
}

fn a_asks(host: &mut Host, token: u64) -> String {
    host.call(1, &format!("ACQUIRE y a 1000 QUEUE 1000 c HOLDING 1 {token}"))
}

#[test]
fn a_limit_is_part_of_a_cycle_only_if_one_hold_alone_leaves_no_room() {
    for (weight, reply) in [(3, "DEADLOCK"), (2, "waiting")] {
        let mut host = Host::new();
        let token = host.token(&format!("ACQUIRE x a 1000 SHARED LIMIT 9 WEIGHT {weight}"));
        if weight == 2 {
            host.token("ACQUIRE x other 1000 SHARED LIMIT 9 WEIGHT 2");
        }
        let holding = b_holds(&mut host);
        host.expect(&format!(
            "ACQUIRE x b 1000 SHARED LIMIT 5 WEIGHT 3 QUEUE 1000 c {holding} => waiting"
        ));
        assert_eq!(a_asks(&mut host, token), reply, "weight {weight}");
    }
}

#[test]
fn a_waiter_that_is_absent_or_whose_time_is_up_is_no_part_of_a_cycle() {
    for (wait, reply) in
        [("QUEUE 11 c", "DEADLOCK"), ("QUEUE 10 c", "waiting"), ("KEEP 1000", "waiting")]
    {
        let mut host = Host::new();
        let (token, holding) = (host.token("ACQUIRE x a 1000"), b_holds(&mut host));
        host.call(2, &format!("ACQUIRE x b 1000 {wait} {holding}"));
        // The timer has not run.
        host.ms = 10;
        assert_eq!(a_asks(&mut host, token), reply, "{wait}");
    }
}

#[test]
fn a_hold_whose_lease_has_run_out_is_no_part_of_a_cycle() {
    for (ms, reply) in [(9, "DEADLOCK"), (10, "waiting")] {
        let mut host = Host::new();
        let (token, holding) = (host.token("ACQUIRE x a 10"), b_holds(&mut host));
        host.call(2, &format!("ACQUIRE x b 1000 QUEUE 1000 c {holding}"));
        host.ms = ms;
        assert_eq!(a_asks(&mut host, token), reply, "at {ms} ms");
    }
}

#[test]
fn a_reader_waits_for_other_readers_only_behind_a_writer_that_is_present() {
    for (wait, reply) in [("QUEUE 1000 c", "DEADLOCK"), ("KEEP 1000", "waiting")] {
        let mut host = Host::new();
        let (token, holding) = (host.token("ACQUIRE x a 1000 SHARED"), b_holds(&mut host));
        host.call(2, &format!("ACQUIRE x writer 1000 {wait}"));
        host.expect(&format!("ACQUIRE x b 1000 SHARED QUEUE 1000 c {holding} => waiting"));
        assert_eq!(a_asks(&mut host, token), reply, "{wait}");
    }
}

#[test]
fn an_owner_that_comes_back_to_its_place_closes_a_cycle_with_those_behind_it() {
    let mut host = Host::new();
    let (token, holding) = (host.token("ACQUIRE z a 1000"), b_holds(&mut host));
    host.expect(&format!(
        "ACQUIRE x other 1000 => token
         ACQUIRE x,y a 1000 KEEP 1000 => busy
         ACQUIRE x b 1000 QUEUE 1000 c {holding} => waiting
         ACQUIRE x,y a 1000 QUEUE 1000 c HOLDING 1 {token} => DEADLOCK"
    ));
}

#[test]
fn the_log_has_eight_steps_of_a_cycle_and_counts_the_rest() {
    let mut host = Host::new();
    let tokens: Vec<_> = (0..10).map(|n| host.token(&format!("ACQUIRE {n} h 1000"))).collect();
    for (n, token) in tokens.iter().enumerate() {
        host.call(1, &format!("ACQUIRE {} w 1000 QUEUE 1000 c HOLDING 1 {token}", (n + 1) % 10));
    }
    let cycle = host.incidents().remove(0);
    assert!(cycle.matches("waits for").count() == 8 && cycle.ends_with("; and 2 more"), "{cycle}");
}
