//! Memory for many held locks, and what is left once they are released.

use super::Plan;
use crate::load::bulk;
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use dlock_harness::{Conn, wait_for};
use std::path::Path;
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

fn measure(binary: &Path, kind: Kind, count: usize) -> Footprint {
    let server = setup::plain().binary(binary).config("hz 100").start();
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
    let mut table = Table::new(
        &format!("Bytes for each of {} locks", number(plan.locks as f64, 0)),
        ["server", "DLOCK", "`SET NX PX`", "DLOCK, resident", "DLOCK, after release"],
    );
    let mut targets = Vec::new();
    for (name, binary) in setup::all_servers() {
        let [dlock, set] = [Kind::Dlock, Kind::SetDel].map(|it| measure(&binary, it, plan.locks));
        let bytes = [dlock.allocated, set.allocated, dlock.resident].map(|it| number(it, 0));
        table.row(&name, bytes.into_iter().chain([number(dlock.left, 2)]));
        // Newer servers pack a string with its key and expiry, which they cannot do for a module.
        let limit = if name.starts_with("Redis 7") { 1.28 } else { 1.55 };
        let ratio = Series::single(dlock.allocated / set.allocated);
        let measure = format!("{name}: memory for a lock, times `SET NX PX`");
        targets.push(Target::at_most(&measure, limit, &ratio, 2));
    }
    Findings { tables: vec![table], targets }
}
