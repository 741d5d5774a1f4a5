//! The bounds that users may rely on.

use crate::{Millis, Token};

/// The longest lease, cap, wait or grace: 365 days.
pub const MAX_DURATION: Millis = 365 * 24 * 60 * 60 * 1_000;
/// Nobody can be granted a lock while an absent waiter is first, so its place ends soon.
pub const MAX_KEEP: Millis = 5 * 60 * 1_000;
pub const MAX_OWNER_BYTES: usize = 1_024;
/// In one request.
pub const MAX_KEYS: usize = 1_000;
/// The tokens of one `HOLDING`.
pub const MAX_HOLDING: usize = 1_000;
/// The keys, holds and waiters that one search for a deadlock looks at.
pub const DEADLOCK_SEARCH_STEPS: usize = 10_000;
/// The greatest `LIMIT`, `WEIGHT` or count: what a signed 64-bit integer holds.
pub const MAX_INTEGER: u64 = i64::MAX.unsigned_abs();
pub const MAX_DEPTH: u32 = 1_000_000;
/// JavaScript and Lua read integers exactly up to here.
pub const MAX_TOKEN: Token = (1 << 53) - 1;
/// How many final releases are remembered for the sake of resends.
pub const REMEMBERED_RELEASES: usize = 65_536;
/// The holds that one command may end or grant in passing. The timer does the rest.
pub const STEPS_PER_TRANSACTION: usize = 256;
/// `AUTORENEW` treats a shorter lease as this long, which bounds the rate of its writes.
pub const SHORTEST_AUTORENEW: Millis = 100;
/// Holds a lock whose record could not be read.
pub const UNREADABLE_OWNER: &[u8] = b"dlock:unreadable";
pub const UNREADABLE_TOKEN: Token = 1;
/// The greatest `dlock.log-max-len`, which bounds the time to list or free the log.
pub const MAX_LOG_LEN: u64 = 100_000;
/// How long a session outlasts its last poll or request.
pub const SESSION_LASTS: Millis = 5_000;
/// A dead host's poll keeps its session for this long, so it must not be much longer.
pub const MAX_POLL: Millis = 30_000;
pub const MAX_SESSION_NAME_BYTES: usize = 128;
pub const MAX_SESSIONS: usize = 100_000;
/// The outcomes that one session has not acknowledged, and those of all sessions.
pub const MAX_BACKLOG: u64 = 100_000;
pub const MAX_OUTCOMES: usize = 1_000_000;
pub const OUTCOMES_A_POLL: u64 = 1_000;
/// For how long `ABANDON` refuses an owner, and how many owners and keys it can refuse.
pub const ABANDONED_FOR: Millis = 60_000;
pub const MAX_ABANDONED: usize = 1_000_000;
/// The holds that one `REVOKE` may change.
pub const MAX_REVOKED: usize = 10_000;
