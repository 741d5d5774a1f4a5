//! Large locks and many locks: work for each command stays bounded, and nothing is forgotten.

use crate::host::Host;
use dlock_core::limits::{MAX_KEYS, REMEMBERED_RELEASES, STEPS_PER_TRANSACTION};
use dlock_core::{Event, Outcome};

const CROWD: usize = 5_000;

#[test]
fn each_of_many_leases_ends_in_its_own_millisecond() {
    let (mut host, mut rng) = (Host::new(), fastrand::Rng::with_seed(1));
    let mut ends: Vec<u64> = (0..CROWD).map(|_| rng.u64(1..300)).collect();
    for (key, end) in ends.iter_mut().enumerate() {
        host.call(1, &format!("ACQUIRE {key} o {end}"));
        match key % 5 {
            0 => {
                *end = host.call(1, &format!("RENEW {key} o {}", rng.u64(1..400))).parse().unwrap()
            }
            1 => *end = host.call(1, &format!("RELEASE {key} o")).parse().unwrap(),
            _ => {}
        }
    }
    for ms in 0..=400 {
        host.ms = ms;
        host.run_timer();
        assert_eq!(host.keys.len(), ends.iter().filter(|&&end| end > ms).count(), "at {ms} ms");
    }
    host.ms += 1_000;
    host.run_timer();
    assert!(host.comes_to_rest());
}

#[test]
fn a_release_grants_a_bounded_number_and_the_timer_the_rest_in_order() {
    let mut host = Host::new();
    host.call(1, "ACQUIRE k writer 1000");
    (0..CROWD).for_each(|reader| {
        drop(host.call(2, &format!("ACQUIRE k {reader} 1000 SHARED QUEUE 1000 c")))
    });
    host.call(1, "RELEASE k writer");
    assert_eq!(host.wakes.len(), STEPS_PER_TRANSACTION + 1);
    assert_eq!(host.call(3, "ACQUIRE k latecomer 1000 SHARED"), "busy");
    host.run_timer();
    let owners: Vec<usize> = host.wakes.iter().map(|wake| wake.1.parse().unwrap()).collect();
    assert_eq!(owners, Vec::from_iter(0..CROWD));
    assert_eq!(host.view("k").holder_count(), CROWD);

    let before = host.replicated_bytes;
    assert_eq!(host.call(2, "RENEW k 17 2000"), "2000");
    assert!(host.replicated_bytes - before < 100);
}

#[test]
fn a_lease_that_ran_out_in_a_crowd_has_ended_before_it_is_removed() {
    let mut host = Host::new();
    (0..CROWD).for_each(|reader| drop(host.call(1, &format!("ACQUIRE k {reader} 10 SHARED"))));
    (host.ms, host.events) = (10, Default::default());
    let last = CROWD - 1;
    assert_eq!(host.view("k").holder_count(), 0);
    assert_eq!(host.call(1, &format!("RENEW k {last} 10")), "NOTHELD");
    assert!(host.call(1, &format!("ACQUIRE k {last} 10 SHARED")).starts_with("token"));
    assert!(host.events["k"].len() < 2 * STEPS_PER_TRANSACTION);
    host.run_timer();
    assert_eq!(host.events["k"].iter().filter(|&&event| event == Event::Expired).count(), CROWD);
    assert_eq!(host.engine.hold_count(), 1);
}

#[test]
fn the_places_of_a_closed_connection_are_never_granted() {
    let mut host = Host::new();
    host.call(1, "ACQUIRE k holder 1000");
    (0..CROWD)
        .for_each(|owner| drop(host.call(2, &format!("ACQUIRE k {owner} 1000 QUEUE 1000 c"))));
    host.call(3, "ACQUIRE k last 1000 QUEUE 1000 c");
    host.engine.client_closed(2, host.now().time);
    assert_eq!(host.call(1, &format!("CANCEL k {}", CROWD - 1)), "false");
    host.call(1, "RELEASE k holder");
    host.run_timer();
    assert!(matches!(&host.wakes[..], [(_, owner, Outcome::Granted(_))] if owner == "last"));
    assert_eq!(host.engine.waiter_count(), 0);
}

#[test]
fn the_oldest_receipt_goes_when_there_are_too_many() {
    let mut host = Host::new();
    let releases: Vec<_> = (0..=REMEMBERED_RELEASES)
        .map(|_| {
            let release = format!("RELEASE k o {} DEPTH 0", host.call(1, "ACQUIRE k o 10"));
            assert_eq!(host.call(1, &release), "0");
            release
        })
        .collect();
    assert_eq!(host.call(1, &releases[0]), "NOTHELD");
    assert_eq!(host.call(1, &releases[1]), "0");
    assert_eq!(host.call(1, &releases[1].replace(" k ", " other ")), "NOTHELD");
}

#[test]
fn a_waiter_for_many_keys_is_not_looked_at_again_for_each() {
    let mut host = Host::new();
    let keys: Vec<_> = (0..MAX_KEYS).map(|key| format!("{key:04}")).collect();
    host.call(1, &format!("ACQUIRE {} holder 1000", keys.join(",")));
    host.call(2, &format!("ACQUIRE {} waiter 1000 QUEUE 1000 c", keys.join(",")));
    let mut jobs = 0;
    for key in &keys {
        assert_eq!(host.wakes.len(), 0);
        host.call(1, &format!("RELEASE {key} holder"));
        assert_eq!(host.call(3, "ACQUIRE 0000 other 1000"), "busy");
        jobs += std::iter::from_fn(|| host.step().then_some(())).count();
    }
    assert!(matches!(&host.wakes[..], [(_, _, Outcome::Granted(_))]));
    assert!(jobs < 5, "{jobs} jobs");
}
