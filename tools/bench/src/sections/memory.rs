//! Memory for many held locks, and what is left once they are released.

use super::{Plan, holder_name};
use crate::load::bulk;
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use dlock_harness::{Conn, Flavor, wait_for};
use std::thread::sleep;
use std::time::Duration;

/// In bytes for each lock.
struct Footprint {
    allocated: f64,
    resident: f64,
    left: f64,
}

/// The allocated and the resident bytes, once the cron has stopped resizing tables and buffers.
fn settled(conn: &mut Conn) -> [f64; 2] {
    let mut read = |field| conn.info_int("memory", field) as f64;
    wait_for("memory to settle", || {
        let before = read("used_memory");
        sleep(Duration::from_millis(400));
        let after = read("used_memory");
        ((after - before).abs() < 1024.0).then(|| [after, read("used_memory_rss")])
    })
}

fn measure(kind: Kind, count: usize) -> Footprint {
    let server = setup::plain().config("hz 100").start();
    let (lock, mut conn) = (Lock::new(kind, &server), server.conn());
    // The first use of a command allocates its latency histogram.
    bulk::acquire(&lock, bulk::lasting(0..1));
    bulk::release(&lock, bulk::lasting(0..1));
    let start = settled(&mut conn);
    bulk::acquire(&lock, bulk::lasting(0..count));
    let held = settled(&mut conn);
    bulk::release(&lock, bulk::lasting(0..count));
    let end = settled(&mut conn);
    eprint!(".");
    let [allocated, resident, left] =
        [held[0] - start[0], held[1] - start[1], (end[0] - start[0]).max(0.0)]
            .map(|bytes| bytes / count as f64);
    Footprint { allocated, resident, left }
}

pub fn run(plan: &Plan) -> Findings {
    let kinds = [Kind::Dlock, Kind::SetDel, Kind::RedissonStyle];
    let footprints = kinds.map(|kind| measure(kind, plan.locks));
    let [dlock, set, _] = &footprints;

    let mut table = Table::new(
        &format!("Bytes for each of {} locks", number(plan.locks as f64, 0)),
        ["lock", "allocated", "times SET NX PX", "resident", "allocated after release"],
    );
    for (kind, footprint) in kinds.into_iter().zip(&footprints) {
        let cells = [
            number(footprint.allocated, 1),
            number(footprint.allocated / set.allocated, 2),
            number(footprint.resident, 0),
            number(footprint.left, 2),
        ];
        table.row(&holder_name(kind), cells);
    }

    // Newer servers pack a string with its key and expiry, which they cannot do for a module.
    let limit = if setup::plain().start().flavor() < Flavor::Redis(8, 0) { 1.3 } else { 1.6 };
    let ratio = Series::single(dlock.allocated / set.allocated);
    let left = Series::single(dlock.left);
    let targets = vec![
        Target::at_most("memory for a lock, times SET NX PX", limit, &ratio, 3),
        Target::at_most("memory left after release, bytes a lock", 1.0, &left, 2),
    ];
    Findings { tables: vec![table], targets, plots: vec![] }
}
