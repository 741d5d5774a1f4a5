//! The thread that looks after a hold on one server. It sends all that concerns that server, in
//! order, so an undo never overtakes its grant and a slow server delays no other.

use crate::command::Claim;
use crate::deployment::{Backoff, Deployment};
use crate::hold::{Hold, Part, capped};
use crate::{Client, Error, ErrorKind, Result};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// How often to ask a server that has not granted a lock which a majority has.
const TOP_UP_PERIOD: Duration = Duration::from_secs(1);

pub(crate) fn start(client: &Client, claim: Arc<Claim>, parts: Vec<Part>) -> Result<Arc<Hold>> {
    let hold = Arc::new(Hold::new(client.clone(), claim, parts));
    for (index, servers) in client.servers.iter().cloned().enumerate() {
        let renewer = Renewer { hold: hold.clone(), servers: servers.clone(), index };
        if let Err(error) = spawn(move || renewer.run()) {
            hold.claim.undo(&servers);
            let _ = hold.end();
            return Err(error);
        }
    }
    Ok(hold)
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("dlock".into()).spawn(work);
    let failure = |error| Error::new(ErrorKind::Refused, format!("cannot start a thread: {error}"));
    thread.map(drop).map_err(failure)
}

struct Renewer {
    hold: Arc<Hold>,
    servers: Arc<Deployment>,
    index: usize,
}

impl Renewer {
    fn run(&self) {
        let release = self.obtain().and_then(|(token, sent)| {
            self.renew(token, sent).then(|| self.hold.claim.release(&self.servers, token))
        });
        self.hold.finish(release);
    }

    /// Asks until the server grants or the hold ends: a lock that was won with a bare majority
    /// would not survive a failure. Returns the token and when it was asked for.
    fn obtain(&self) -> Option<(u64, Instant)> {
        if let Part::Held { token, sent, .. } = self.hold.part(self.index) {
            return Some((token, sent));
        }
        let claim = &self.hold.claim;
        let mut in_doubt = false;
        loop {
            let sent = Instant::now();
            let deadline = self.deadline();
            let mut ask = || {
                let reply = claim.acquire(&self.servers, None, deadline);
                in_doubt |= reply.as_ref().is_err_and(Error::leaves_doubt);
                reply
            };
            // An idle connection may have been closed since its last use.
            let reply = match ask() {
                Err(error) if error.is_transient() && Instant::now() < deadline => ask(),
                reply => reply,
            };
            if let Ok(Some(token)) = reply {
                self.hold.set_part(self.index, Part::held(token, sent, claim.terms.lease()));
                return Some((token, sent));
            }
            self.hold.set_part(self.index, Part::Missing(reply.err()));
            let pause = TOP_UP_PERIOD.min(claim.terms.renewal_period());
            if !self.hold.rest_until(Instant::now() + pause) {
                if in_doubt {
                    claim.undo(&self.servers);
                }
                return None;
            }
        }
    }

    /// Renews until the hold is ended. False if the server says first that it is gone.
    fn renew(&self, token: u64, granted: Instant) -> bool {
        let claim = &self.hold.claim;
        let period = claim.terms.renewal_period();
        let mut backoff = Backoff::default();
        let mut wake = granted + period;
        while self.hold.rest_until(wake) {
            let sent = Instant::now();
            match claim.renew(&self.servers, token, self.deadline()) {
                Ok(left) => {
                    self.hold.set_part(self.index, Part::held(token, sent, left));
                    let is_capped = left + Duration::from_millis(2) < claim.terms.lease();
                    self.hold.set_obstacle(is_capped.then(capped));
                    (wake, backoff) = (sent + period, Backoff::default());
                }
                Err(error) if error.ends_hold() => {
                    self.hold.set_part(self.index, Part::Lost(error));
                    return false;
                }
                // Any other refusal leaves the lease standing, and may pass before it ends.
                Err(error) => {
                    self.hold.set_obstacle(Some(error));
                    wake = Instant::now() + backoff.next().min(period / 4);
                }
            }
        }
        true
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.servers.reply_time().min(self.hold.claim.terms.renewal_period())
    }
}
