//! Jobs and records that cannot be carried out as they stand.

use crate::host::{Host, at, name};
use dlock_core::codec::Elapsed;
use dlock_core::limits::STEPS_PER_TRANSACTION;
use dlock_core::{Effects, Event, Obstacle, OpenKey, Outcome, Priority, Step, Task};

/// Takes the first job of this priority that needs keys.
fn take_task(host: &mut Host, priority: Priority) -> Task {
    loop {
        let step = host.engine.next_step(priority, host.now().time, &mut Effects::default());
        if let Step::Open(task) = step.expect("a job that is due") {
            return task;
        }
    }
}

fn obstruct(host: &mut Host, priority: Priority, obstacle: Obstacle) -> Effects {
    let (task, mut effects) = (take_task(host, priority), Effects::default());
    host.engine.obstructed(&task, 0, obstacle, host.now().time, &mut effects);
    effects
}

#[test]
fn waiters_for_a_key_that_cannot_be_a_lock_are_sent_away_a_few_at_a_time() {
    for (obstacle, outcome, events) in [
        (Obstacle::OtherType, Outcome::WrongType, &[(0, Event::Free)][..]),
        (Obstacle::Elsewhere, Outcome::Moved, &[]),
    ] {
        let mut host = Host::new();
        host.expect("ACQUIRE k holder 1000 => token");
        for n in 0..=STEPS_PER_TRANSACTION {
            host.expect(&format!("ACQUIRE k {n} 1000 QUEUE 1000 c => waiting"));
        }
        host.delete("k", false);
        let first = obstruct(&mut host, Priority::Queue, obstacle);
        assert_eq!((first.wakes.len(), &first.events[..]), (STEPS_PER_TRANSACTION, events));
        assert!(first.wakes.iter().all(|wake| wake.outcome == outcome));
        assert_eq!(obstruct(&mut host, Priority::Queue, obstacle).wakes.len(), 1);
    }
}

#[test]
fn a_renewal_is_tried_again_if_it_is_postponed_and_stops_if_its_key_has_gone_elsewhere() {
    let mut host = Host::new();
    host.expect("ACQUIRE k o 900 MAXHOLD 9000 AUTORENEW => token");
    host.ms = 300;
    let task = take_task(&mut host, Priority::Renewal);
    host.engine.postpone(task, host.now().time);
    host.expect("399\nCHECK k o => 501\n400\nCHECK k o => 900");
    host.ms = 700;
    obstruct(&mut host, Priority::Renewal, Obstacle::Elsewhere);
    assert_eq!(host.engine.watch_count(), 0);
}

#[test]
fn a_queue_is_served_again_after_its_job_was_postponed_or_has_panicked() {
    for has_panicked in [false, true] {
        let mut host = Host::new();
        host.expect("ACQUIRE k holder 10 => token\nACQUIRE k next 1000 QUEUE 1000 c => waiting");
        host.ms = 10;
        let task = take_task(&mut host, Priority::Queue);
        match has_panicked {
            true => host.engine.interrupted(name("k"), host.now().time),
            false => host.engine.postpone(task, host.now().time),
        }
        assert_eq!(host.engine.next_due(Priority::Queue), at(110).time);
    }
}

#[test]
fn a_lock_that_is_not_under_its_name_when_it_ends_is_looked_for() {
    for is_overwritten in [false, true] {
        let mut host = Host::new();
        host.expect("ACQUIRE k o 10 => token");
        // As SWAPDB does it, with no report.
        let id = host.keys.remove("k").unwrap();
        host.keys.insert("new".into(), id);
        host.ms = 10;
        if is_overwritten {
            obstruct(&mut host, Priority::Routine, Obstacle::OtherType);
            assert!(host.engine.has_missing_locks());
        }
        host.expect("10\n2000");
        assert_eq!(host.events["new"], [Event::Expired, Event::Free]);
    }
}

#[test]
fn queues_are_served_after_their_keys_have_gone_unreported() {
    let mut host = Host::new();
    host.expect(
        "ACQUIRE a,b holder 1000 => token
         ACQUIRE b,a next 1000 QUEUE 1000 c => waiting",
    );
    host.keys.clear();
    host.engine.serve_all();
    assert!(host.engine.contended(host.now().time).all(|it| it.holder_count() == 0));
    host.run_timer();
    assert_eq!(host.holders("a"), ["next"]);
}

#[test]
fn a_record_that_cannot_be_read_leaves_the_lock_taken_until_an_exclusive_hold_replaces_it() {
    let mut primary = Host::new();
    primary.expect("ACQUIRE k reader 1000 SHARED => token\n1000\nACQUIRE k writer 1000 => token");
    let mut replica = Host::replica();
    for is_news in [true, false] {
        let (now, mut effects) = (replica.now(), Effects::default());
        let mut keys = [OpenKey::new(b"k", replica.keys.get("k").copied())];
        let mut transaction = replica.engine.transaction(0, &mut keys, now, &mut effects);
        assert_eq!(transaction.replay(0, b"damaged", Elapsed::Nothing).is_err(), is_news);
        replica.keys.extend(keys[0].created().map(|id| ("k".into(), id)));
    }
    replica.run(&primary.stream[0]);
    assert_eq!(replica.holders("k"), ["dlock:unreadable"]);
    replica.run(primary.stream.last().unwrap());
    assert_eq!(replica.holders("k"), ["writer"]);
}
