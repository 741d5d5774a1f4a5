//! Calls as commands, and replies as outcomes.

use crate::history::{Call, Mode, Outcome, Request, Waiting};
use dlock_harness::Reply;

/// Errors that say "not here" or "not now".
const PASSING: [&str; 9] = [
    "ASK",
    "CLUSTERDOWN",
    "GRACE",
    "LOADING",
    "MOVED",
    "NOREPLICAS",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
];

/// Whose command it is.
#[derive(Clone)]
pub struct Caller {
    pub key: String,
    /// With any, it uses the commands for several keys.
    pub more_keys: &'static [&'static str],
    pub owner: u64,
    pub token: u64,
}

pub fn command(
    call: Call,
    Caller { key, more_keys, owner, token }: &Caller,
    channel: &str,
) -> String {
    let (prefix, key) = match more_keys.len() {
        0 => ("", key.to_string()),
        more => ("M", format!("{} {key} {}", more + 1, more_keys.join(" "))),
    };
    let (name, options) = match call {
        Call::Acquire(request) => {
            return format!(
                "DLOCK.{prefix}ACQUIRE {key} {owner} {}",
                acquire_options(request, channel)
            );
        }
        Call::Reenter { lease } => ("REENTER", format!("LEASE {} DEPTH 2", lease.as_millis())),
        Call::Renew { lease, autorenew } => {
            ("RENEW", format!("{} {}", lease.as_millis(), if autorenew { "AUTORENEW" } else { "" }))
        }
        Call::Check => ("CHECK", String::new()),
        Call::Downgrade => ("DOWNGRADE", String::new()),
        Call::Release { depth } => ("RELEASE", format!("DEPTH {depth}")),
        Call::Read | Call::Write(_) => unreachable!("the counter is not on a server"),
    };
    format!("DLOCK.{prefix}{name} {key} {owner} {options} TOKEN {token}")
}

fn acquire_options(request: Request, channel: &str) -> String {
    let mode = match request.mode {
        Mode::Exclusive => String::new(),
        Mode::Shared => "SHARED".into(),
        Mode::Semaphore(limit) => format!("SHARED LIMIT {limit} WEIGHT {}", request.weight),
    };
    let waiting = match request.waiting {
        Waiting::Try => String::new(),
        Waiting::Wait(limit) => format!("WAIT {}", limit.as_millis()),
        Waiting::Queue(limit) => format!("QUEUE {} {channel}", limit.as_millis()),
    };
    let options = [
        request.autorenew.map(|cap| format!("MAXHOLD {} AUTORENEW", cap.as_millis())),
        request.minimum.map(|minimum| format!("MINHOLD {}", minimum.as_millis())),
        request.keep.map(|keep| format!("KEEP {}", keep.as_millis())),
        request.holding.map(|token| format!("HOLDING 1 {token}")),
    ];
    let options = options.map(Option::unwrap_or_default).join(" ");
    format!("{} {mode} {waiting} {options} IDEMPOTENT", request.lease.as_millis())
}

pub fn outcome_of_reply(call: Call, reply: &Reply) -> Outcome {
    if let Some(code) = PASSING.into_iter().find(|code| reply.code() == Some(code)) {
        return Outcome::Retry(code);
    }
    let acquiring = matches!(call, Call::Acquire(_));
    let is_nested = matches!(call, Call::Acquire(Request { holding: Some(_), .. }));
    match reply {
        _ if is_nested && reply.code() == Some("DEADLOCK") => Outcome::Deadlock,
        Reply::Array(depths) if depths.iter().all(|depth| *depth == 0) => Outcome::Number(0),
        Reply::Array(depths) if depths.iter().all(|depth| *depth == 0 || depth.is_null()) => {
            Outcome::NotHeld
        }
        Reply::Int(token @ 0..) if acquiring => Outcome::Granted(token.unsigned_abs()),
        Reply::Int(number @ 0..) => Outcome::Number(number.unsigned_abs()),
        Reply::Null if acquiring => Outcome::Busy,
        _ if !acquiring && matches!(reply.code(), Some("NOTHELD" | "WRONGDEPTH")) => {
            Outcome::NotHeld
        }
        _ => Outcome::Unexpected(format!("{reply:?}")),
    }
}

/// What the server published for a `QUEUE`.
pub fn outcome_of_message(message: &str, Caller { key, owner, .. }: &Caller) -> Outcome {
    let verdict = message.strip_suffix(&format!(" {owner} {key}")).and_then(|m| m.split_once(' '));
    match verdict.map(|(token, verdict)| (token.parse(), verdict)) {
        Some((Ok(token), "granted")) => Outcome::Granted(token),
        Some((Ok(0), "timeout")) => Outcome::Busy,
        Some((Ok(0), "retry")) => Outcome::Retry("retry"),
        _ => Outcome::Unexpected(message.into()),
    }
}
