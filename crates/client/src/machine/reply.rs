//! Reading what the module replies.

use crate::error::{Error, Result};
use redis::{FromRedisValue, Value};
use std::time::Duration;

/// A command that has succeeded. Outside a session it has no times.
#[derive(Default)]
pub(super) struct Success {
    pub value: u64,
    /// The hold lasts for this long after the request was sent.
    pub span: Duration,
}

/// Reads `[id, status, value, waited, left]`. There is no result while the request is pending.
pub(super) fn outcome(reply: &Value) -> Result<(u64, Option<Result<Success>>)> {
    use Value::Int;
    let Some([Int(id), status, Int(value @ 0..), Int(waited @ 0..), Int(left @ 0..), ..]) =
        reply.as_sequence()
    else {
        return Err(unexpected());
    };
    let span = Duration::from_millis(*waited as u64 + *left as u64);
    let result = match &*String::from_redis_value_ref(status).map_err(|_| unexpected())? {
        "PENDING" => None,
        "OK" if *left == 0 => Some(Err(Error::unavailable("the server promised no time"))),
        "OK" => Some(Ok(Success { value: *value as u64, span })),
        refusal => Some(Err(Error::from_reply("the server", refusal))),
    };
    Ok((*id as u64, result))
}

/// Reads the reply to a poll: its cursor and its outcomes.
pub(super) fn news(reply: &Value) -> Result<(u64, &[Value])> {
    match reply.as_sequence() {
        Some([Value::Int(cursor), Value::Array(outcomes), ..]) => Ok((*cursor as u64, outcomes)),
        _ => Err(unexpected()),
    }
}

/// Reads the reply to a command outside the session. `MRELEASE` has a null for a key that is not held.
pub(super) fn plain(reply: &Value) -> Result<Success> {
    match reply {
        Value::Array(depths) if depths.contains(&Value::Nil) => {
            Err(Error::from_reply("the server", "NOTHELD the owner does not hold one of the keys"))
        }
        _ => Ok(Success::default()),
    }
}

fn unexpected() -> Error {
    Error::refused("the server's reply is not one that DLOCK gives")
}
