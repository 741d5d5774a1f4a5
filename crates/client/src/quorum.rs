//! Taking a lock on independent servers. It cannot use their queues, which could each put a
//! different waiter first and so deadlock.

use crate::command::Claim;
use crate::deployment::Backoff;
use crate::hold::{Hold, Part};
use crate::lock::Terms;
use crate::wait::Patience;
use crate::{Client, Error, ErrorKind, Result, renewal};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

/// Rivals that ask at the same moment can split the vote so that nobody wins. Even a caller that
/// does not wait plays this many more rounds then, or a job that all of them run would be skipped.
const REMATCHES: usize = 4;

pub(crate) fn acquire(
    client: &Client,
    terms: &Terms,
    patience: &Patience,
) -> Result<Option<Arc<Hold>>> {
    let mut backoff = Backoff::default();
    let mut last_answered: Option<Instant> = None;
    let mut rematches = 0;
    loop {
        // A new owner each round, so that a late undo cannot hit a later win.
        let claim = Arc::new(Claim::new(terms.clone()));
        let hold = renewal::start(client, claim, vec![Part::Asked; client.servers.len()])?;
        if hold.await_votes(patience.cancelled) {
            return Ok(Some(hold));
        }
        let failures = hold.failures();
        let lasting = failures.iter().filter(|error| !error.is_postponement()).count();
        let is_put_off = client.servers.len() - lasting >= client.needed;
        let failure = diagnose(client, failures);
        let _ = hold.end();
        match failure {
            Some(_) if is_put_off && !patience.is_over() => last_answered = Some(Instant::now()),
            Some(error) if error.is_transient() => {
                let is_recent = |answered: Instant| answered.elapsed() < hold.timeout();
                if patience.is_over() || !last_answered.is_some_and(is_recent) {
                    return Err(error);
                }
            }
            Some(error) if error.kind() != ErrorKind::Grace || !patience.waits => {
                return Err(error);
            }
            None if !patience.waits && rematches < REMATCHES && hold.had_votes() => rematches += 1,
            _ if patience.is_over() => return Ok(None),
            _ => last_answered = Some(Instant::now()),
        }
        let pause = backoff.next();
        thread::sleep(if patience.waits { pause.min(patience.left()) } else { pause });
    }
}

/// An error if the failures alone rule out a quorum. Otherwise the lock is just busy.
fn diagnose(client: &Client, failures: Vec<Error>) -> Option<Error> {
    let (servers, needed) = (client.servers.len(), client.needed);
    if servers - failures.len() >= needed {
        return None;
    }
    // Grace is the cause only if waiting it out would be enough.
    let lasting = failures.iter().filter(|error| error.kind() != ErrorKind::Grace);
    let kind = match lasting.clone().count() {
        count if servers - count >= needed => ErrorKind::Grace,
        _ => lasting.max_by_key(|error| error.is_transient())?.kind(),
    };
    let causes: Vec<_> = failures.iter().map(Error::to_string).collect();
    let message = format!("{needed} of {servers} servers are needed: {}", causes.join("; "));
    Some(Error::new(kind, message))
}
