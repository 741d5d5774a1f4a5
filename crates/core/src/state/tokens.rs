//! Fencing tokens.

use crate::Token;
use crate::limits::{MAX_DURATION, MAX_TOKEN};

/// One counter serves every lock, so a free lock needs to keep nothing.
#[derive(Default)]
pub struct Tokens {
    highest: Token,
}

impl Tokens {
    pub fn issue(&mut self, wall_micros: u64) -> Token {
        self.highest = wall_micros.max(self.highest + 1).min(MAX_TOKEN);
        self.highest
    }

    pub fn observe(&mut self, token: Token) {
        self.highest = self.highest.max(token);
    }

    /// How far tokens have run ahead of the wall clock.
    pub fn lead_micros(&self, wall_micros: u64) -> u64 {
        self.highest.saturating_sub(wall_micros)
    }

    /// The highest token to accept from a client, who could otherwise use up the range.
    pub fn ceiling(&self, wall_micros: u64) -> Token {
        self.highest.max(wall_micros.saturating_add(MAX_DURATION * 1_000))
    }
}
