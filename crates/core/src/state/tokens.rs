//! Fencing tokens. They come from a clock of their own, which never goes back: it is the server's
//! date, plus a lead that grows when a predecessor proves to have been ahead.

use crate::Token;
use crate::limits::{MAX_DURATION, MAX_TOKEN};

/// One counter serves every lock, so a free lock needs to keep nothing.
#[derive(Default)]
pub struct Tokens {
    highest: Token,
    lead_micros: u64,
    /// The lead that the state file has.
    saved_lead_micros: u64,
}

impl Tokens {
    /// A restart adds this to the saved clock, for what the file does not know.
    pub const UNSAVED_MICROS: u64 = 1_000_000;

    #[inline]
    pub fn issue(&mut self, date_micros: u64) -> Token {
        self.highest = (date_micros + self.lead_micros).max(self.highest + 1).min(MAX_TOKEN);
        self.highest
    }

    #[inline]
    pub fn observe(&mut self, token: Token) {
        self.highest = self.highest.max(token);
    }

    /// No token so far is higher.
    pub fn clock(&self, date_micros: u64) -> Token {
        (date_micros + self.lead_micros).max(self.highest)
    }

    /// Sets the clock forward to this token. Says whether the state file must hear of it.
    pub fn catch_up(&mut self, token: Token, date_micros: u64) -> bool {
        self.observe(token.min(MAX_TOKEN));
        self.lead_micros = self.clock(date_micros) - date_micros;
        let has_leapt = self.lead_micros > self.saved_lead_micros + Self::UNSAVED_MICROS / 2;
        if has_leapt {
            self.saved_lead_micros = self.lead_micros;
        }
        has_leapt
    }

    /// The highest token to accept from a client, who could otherwise use up the range.
    pub fn ceiling(&self, date_micros: u64) -> Token {
        self.highest.max(date_micros.saturating_add(MAX_DURATION * 1_000))
    }
}
