//! Many connections that each keep a pipeline full, so that every pass of the server is long.

use crate::wire::{Answer, Wire};
use dlock_harness::Server;

pub struct Flood {
    wires: Vec<Wire>,
    depth: usize,
    in_flight: bool,
}

impl Flood {
    pub fn connect(server: &Server, clients: usize, depth: usize) -> Self {
        let wires = (0..clients).map(|_| Wire::open(server.port())).collect();
        Self { wires, depth, in_flight: false }
    }

    /// Refills each pipeline as soon as its replies are in, and returns the number of commands sent.
    pub fn round(&mut self, mut push: impl FnMut(&mut Wire)) -> usize {
        for wire in &mut self.wires {
            if self.in_flight {
                (0..self.depth).for_each(|_| assert_ne!(wire.recv(), Answer::Null, "a refusal"));
            }
            (0..self.depth).for_each(|_| push(wire));
            wire.flush();
        }
        self.in_flight = true;
        self.wires.len() * self.depth
    }
}
