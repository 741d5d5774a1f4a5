//! What differs between the workloads of two runs.

use super::Protocol;
use super::locks::{LOCKS, LONG_MUTEX, Lock};
use crate::network::{FAR_CLIENTS, NEAR_CLIENTS};
use fastrand::Rng;
use std::net::Ipv4Addr;
use std::time::Duration;

const LONGEST_REST: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub struct Style {
    pub protocol: Protocol,
    /// Slows the clients down, so that many groups fit on one machine.
    pub pace: Duration,
    /// Whether one lock has leases longer than the grace.
    pub long_leases: bool,
    /// Whether `QUEUE` is sent on the connection that hears of its outcome.
    pub queues_while_subscribed: bool,
    /// Whether the run has partitions.
    pub takes_sides: bool,
}

impl Style {
    pub fn locks(self) -> impl Iterator<Item = &'static Lock> {
        LOCKS.iter().filter(move |lock| self.long_leases || lock.key != LONG_MUTEX)
    }

    /// The time between two turns of a client.
    pub fn rest(self, rng: &mut Rng) -> Duration {
        (LONGEST_REST + self.pace).mul_f64(rng.f64())
    }

    /// A third of the clients each go with a primary that is cut off, stay behind, or reach both.
    pub fn side(self, client: usize) -> Ipv4Addr {
        match client % 3 {
            0 if self.takes_sides => NEAR_CLIENTS,
            1 => self.far_side(),
            _ => Ipv4Addr::LOCALHOST,
        }
    }

    pub fn far_side(self) -> Ipv4Addr {
        if self.takes_sides { FAR_CLIENTS } else { Ipv4Addr::LOCALHOST }
    }
}
