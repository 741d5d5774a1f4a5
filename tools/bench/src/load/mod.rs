//! The workloads. Each checks every reply.

pub mod bulk;
pub mod fleet;
pub mod flood;
pub mod hot;
pub mod pairs;

use dlock_harness::{Conn, Server};
use std::time::Instant;

/// What a piece of work took, in seconds.
pub struct Cost {
    /// User and system time of all the server's threads.
    pub cpu: f64,
    pub wall: f64,
}

impl Cost {
    pub fn of(server: &Server, work: impl FnOnce()) -> Self {
        let mut conn = server.conn();
        let (cpu_before, start) = (cpu_seconds(&mut conn), Instant::now());
        work();
        let wall = start.elapsed().as_secs_f64();
        Self { cpu: cpu_seconds(&mut conn) - cpu_before, wall }
    }

    pub fn cpu_us_each(&self, count: f64) -> f64 {
        self.cpu * 1e6 / count
    }

    /// Near 100, the server and not the load generator set the pace.
    pub fn busy_percent(&self) -> f64 {
        100.0 * self.cpu / self.wall
    }
}

fn cpu_seconds(conn: &mut Conn) -> f64 {
    let seconds = |field| -> f64 {
        conn.info("cpu", field).and_then(|text| text.parse().ok()).expect("a time in INFO cpu")
    };
    ["used_cpu_sys", "used_cpu_user"].map(seconds).iter().sum()
}
