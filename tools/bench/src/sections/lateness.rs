//! How late a subscriber hears that a lease has ended, while many other locks are held.

use super::{Plan, Results};
use crate::load::bulk;
use crate::locks::{Claim, Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use dlock_harness::Conn;
use std::collections::HashMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

fn event(kind: Kind) -> &'static str {
    if kind.is_dlock() { "dlock.free" } else { "expired" }
}

/// When each key was announced, until all of `keys` were or the time is up.
fn listen(mut conn: Conn, keys: &[Claim], until: Instant) -> Vec<Option<Instant>> {
    let mut pending: HashMap<&[u8], usize> =
        keys.iter().map(|claim| &claim.key[..]).zip(0..).collect();
    let mut heard = vec![None; keys.len()];
    // A timeout of zero is refused, which ends the loop too.
    while !pending.is_empty() && conn.set_timeout(until - Instant::now()).is_ok() {
        let Ok(message) = conn.try_recv() else { break };
        if let Some(index) = pending.remove(message.items()[2].bytes()) {
            heard[index] = Some(Instant::now());
        }
    }
    heard
}

/// The lateness of each lease in ms; infinite if it was not announced within `patience`.
/// A lease is counted from when its command was sent, so the way there and back is included.
fn measure(lock: &Lock, ids: Range<usize>, patience: Duration) -> Series {
    const LEASES_MS: Range<u64> = 200..1_200;
    let claims: Vec<_> = ids.map(|id| Claim::new(id, fastrand::u64(LEASES_MS))).collect();
    let (mut subscriber, mut wire) = (lock.server.conn(), lock.connect());
    subscriber.call(&format!("SUBSCRIBE __keyevent@0__:{}", event(lock.kind)));
    let until = Instant::now() + Duration::from_millis(LEASES_MS.end) + patience;
    let lateness: Vec<_> = thread::scope(|scope| {
        let listener = scope.spawn(|| listen(subscriber, &claims, until));
        let acquire = |claim: &Claim| {
            lock.acquire(&mut wire, claim);
            let end = Instant::now() + Duration::from_millis(claim.lease_ms);
            assert!(lock.is_grant(wire.round_trip()), "a free lock was refused");
            end
        };
        let ends: Vec<_> = claims.iter().map(acquire).collect();
        let heard = listener.join().expect("the subscriber");
        heard.into_iter().zip(ends).map(|(heard, end)| Some(heard? - end)).collect()
    });
    Series::of(&lateness, |late: &Option<Duration>| {
        late.filter(|late| *late <= patience).map_or(f64::INFINITY, |late| late.as_secs_f64() * 1e3)
    })
}

pub fn run(plan: &Plan) -> Findings {
    let builder = setup::plain().config("notify-keyspace-events Edx");
    let servers = setup::apart([Kind::Dlock, Kind::SetDel], &builder);
    let locks = servers.each_ref().map(|(kind, server)| Lock::new(*kind, server));
    locks.iter().for_each(|lock| bulk::acquire(lock, bulk::lasting(0..plan.locks)));
    let (probes, patience) = (plan.count(1_000), plan.millis(3_000));
    let mut next_id = plan.locks;
    let results = Results::measure(plan.slow_rounds, &locks, |lock| {
        next_id += probes;
        measure(lock, next_id - probes..next_id, patience)
    });

    let patience_ms = number(patience.as_secs_f64() * 1e3, 0);
    let mut table = Table::new(
        &format!("Lateness in ms, among {} held locks", number(plan.locks as f64, 0)),
        ["event", "median", "p99", "worst", &format!("heard within {patience_ms} ms")],
    );
    for kind in results.kinds() {
        let cells = [50, 99, 100].map(|percent| {
            let late = results.series(kind, |round| round.percentile(percent));
            late.show(2).replace("inf", &format!("over {patience_ms}"))
        });
        let heard = results.series(kind, Series::finite_percent).median();
        let name = format!("`{}`", event(kind));
        table.row(&name, cells.into_iter().chain([format!("{heard:.1}%")]));
    }
    let p99 = results.series(Kind::Dlock, |round| round.percentile(99));
    let target = Target::at_most("lateness of `dlock.free`, p99 in ms", 5.0, &p99, 2);
    Findings { tables: vec![table], targets: vec![target] }
}
