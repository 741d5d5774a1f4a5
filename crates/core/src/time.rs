//! Time as the caller reports it.

pub type Millis = u64;

/// Microseconds on a monotonic clock. Negative for a moment before that clock began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub const AT_ONCE: Self = Self(i64::MIN);
    pub const NEVER: Self = Self(i64::MAX);

    pub fn plus_ms(self, span: Millis) -> Self {
        Self(self.0.saturating_add_unsigned(span.saturating_mul(1_000)))
    }

    pub fn plus_micros(self, span: u64) -> Self {
        Self(self.0.saturating_add_unsigned(span))
    }

    pub fn minus_micros(self, span: u64) -> Self {
        Self(self.0.saturating_sub_unsigned(span))
    }

    /// Zero if `earlier` is not earlier.
    pub fn micros_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0).unsigned_abs()
    }

    /// Rounded down, so that a client is never promised more than it has.
    pub fn ms_since(self, earlier: Self) -> Millis {
        self.micros_since(earlier) / 1_000
    }

    /// Rounded up, so that whoever waits this long from `now` finds that it has come.
    pub fn ms_from(self, now: Self) -> Millis {
        self.micros_since(now).div_ceil(1_000)
    }
}

/// One moment, in both of the ways that the rules need.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Times every lease and wait.
    pub time: Time,
    /// Microseconds since 1970. It only seeds tokens and dates stored records. The wall clock sets
    /// it when the server starts, and it does not follow that clock's steps.
    pub date_micros: u64,
}

impl Now {
    /// Negative if that date was ahead of ours.
    pub(crate) fn age_of(self, date_micros: u64) -> i64 {
        const LIMIT: i128 = 1 << 53;
        (i128::from(self.date_micros) - i128::from(date_micros)).clamp(-LIMIT, LIMIT) as i64
    }
}
