//! The connection on which a client hears of its grants.

use crate::error::{Error, Result};
use crate::net::Deployment;
use redis::cmd;
use std::time::{Duration, Instant};

/// How often a silent subscriber looks whether it is still wanted.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
/// Dropping a subscription unsubscribes and waits for the reply, which nobody needs.
const CLOSING_TIME: Duration = Duration::from_millis(1);

pub(super) enum Notice<'a> {
    /// The server has confirmed the subscription, in this epoch.
    Subscribed(u64),
    Message(&'a [u8]),
    Idle,
}

/// Subscribes, and listens for as long as `notify` returns true.
pub(super) fn listen(
    deployment: &Deployment,
    channel: &str,
    notify: impl Fn(Notice<'_>) -> bool,
) -> Result<()> {
    let deadline = Instant::now() + deployment.topology.timeout / 2;
    let (address, mut connection, epoch) = deployment.connect(deadline)?;
    let explain = |error| Error::from_redis(&address, &error);
    cmd("SUBSCRIBE").arg(channel).exec(&mut connection).map_err(explain)?;
    connection.set_read_timeout(Some(IDLE_PERIOD)).map_err(explain)?;
    let mut subscription = connection.as_pubsub();
    let mut result = Ok(notify(Notice::Subscribed(epoch)));
    while let Ok(true) = result {
        result = match subscription.get_message() {
            Ok(message) => Ok(notify(Notice::Message(message.get_payload_bytes()))),
            Err(error) if error.is_timeout() => Ok(notify(Notice::Idle)),
            Err(error) => Err(explain(error)),
        };
    }
    let _ = subscription.set_read_timeout(Some(CLOSING_TIME));
    result.map(drop)
}
