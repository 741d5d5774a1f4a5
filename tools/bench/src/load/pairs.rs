//! Uncontended pairs of an acquisition and a release.

use crate::locks::{Claim, Lock};
use crate::wire::Wire;
use std::ops::Range;

/// The commands in one write. They fit the 16 KB that a server reads at a time.
pub const PIPELINE: usize = 64;

/// The longest lease that is ordinary by default.
pub const LEASE_MS: u64 = 30_000;

/// Keys from here on are clear of those that stay held during a run.
const FIRST_ID: usize = 1_000_000_000;

pub struct Pairs<'a> {
    lock: &'a Lock<'a>,
    wires: Vec<Wire>,
    depth: usize,
    pub lease_ms: u64,
}

impl<'a> Pairs<'a> {
    pub fn connect(lock: &'a Lock, connections: usize, depth: usize) -> Self {
        let wires = (0..connections).map(|_| lock.connect()).collect();
        Self { lock, wires, depth, lease_ms: LEASE_MS }
    }

    /// Each connection acquires `depth` new keys in one write, and releases them in the next.
    /// It writes again as soon as its own replies are read, while the server works on the others.
    pub fn run(&mut self, pairs: usize) {
        let Self { lock, depth, lease_ms, .. } = *self;
        let stride = self.wires.len() * depth;
        assert_eq!(pairs % stride, 0, "the pairs must divide among the connections");
        let laps = pairs / stride;
        let ids = |lap: usize, lane: usize| -> Range<usize> {
            let first = FIRST_ID + lap * stride + lane * depth;
            first..first + depth
        };
        for lap in 0..=laps {
            for (lane, wire) in self.wires.iter_mut().enumerate() {
                if lap > 0 {
                    assert!((0..depth).all(|_| lock.is_release(wire.recv())), "a release failed");
                }
                if lap < laps {
                    ids(lap, lane).for_each(|id| lock.acquire(wire, &Claim::new(id, lease_ms)));
                    wire.flush();
                }
            }
            for (lane, wire) in self.wires.iter_mut().enumerate().filter(|_| lap < laps) {
                for id in ids(lap, lane) {
                    let grant = wire.recv();
                    assert!(lock.is_grant(grant), "a free lock was refused");
                    lock.release(wire, &Claim::new(id, lease_ms), grant);
                }
                wire.flush();
            }
        }
    }
}
