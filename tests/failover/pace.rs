//! The timers of a case that has to wait for a grace or for a failover.

use dlock_harness::{Builder, Server};

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// No timer is changed, and `loadmodule` is the only line for DLOCK.
    Stock,
    /// A fifth of the grace, and managers that are quick to act.
    Quick,
}

impl Pace {
    pub fn grace_ms(self) -> u64 {
        match self {
            Self::Stock => 45_000,
            Self::Quick => 9_000,
        }
    }

    /// The longest lease that is not long.
    pub fn ordinary_ms(self) -> u64 {
        self.grace_ms() * 2 / 3
    }

    pub fn builder(self) -> Builder {
        match self {
            Self::Stock => Server::builder(),
            Self::Quick => {
                Server::builder().config(&format!("dlock.failover-grace-ms {}", self.grace_ms()))
            }
        }
    }
}
