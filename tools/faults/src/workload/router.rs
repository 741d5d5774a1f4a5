//! Takes one client's commands to the server that has its lock.

use super::protocol::{Caller, command, outcome_of_message, outcome_of_reply};
use crate::deployment::Directory;
use crate::history::{Call, Outcome, Request, Waiting};
use crate::limits::REPLICA_WAIT;
use crate::network::NEAR_CLIENTS;
use dlock_harness::{Conn, Sentinels};
use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// After this, and the time that it may wait, a command is given up and sent again.
const REPLY_TIMEOUT: Duration = REPLICA_WAIT.saturating_add(Duration::from_secs(2));
const SENTINEL_POLL: Duration = Duration::from_secs(5);

/// The connections to one server. They are dropped together, and so are a place in a queue and
/// the means to hear of its outcome.
struct Link {
    plain: Conn,
    /// Opened for the first `QUEUE`.
    subscribed: Option<Conn>,
    channel: String,
}

impl Link {
    fn open(source: Ipv4Addr, port: u16) -> io::Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let channel = format!("outcomes:{}", OPENED.fetch_add(1, Relaxed));
        Ok(Self { plain: connect(source, port)?, subscribed: None, channel })
    }
}

fn connect(source: Ipv4Addr, port: u16) -> io::Result<Conn> {
    Conn::open_from(source, port, CONNECT_TIMEOUT)
}

pub struct Router {
    /// Decides on which side of a partition the client is.
    source: Ipv4Addr,
    directory: Directory,
    lookups: usize,
    looked_up: Instant,
    home: u16,
    /// Where an `ASK` sent the next command.
    detour: Option<u16>,
    links: HashMap<u16, Link>,
}

impl Router {
    /// Clients with different numbers start at different entries of the directory.
    pub fn new(source: Ipv4Addr, directory: Directory, number: usize) -> Self {
        let (looked_up, links) = (Instant::now(), HashMap::new());
        let mut router =
            Self { source, directory, lookups: number, looked_up, home: 0, detour: None, links };
        router.look_up();
        router
    }

    /// The server that gets the next command.
    pub fn port(&self) -> u16 {
        self.detour.unwrap_or(self.home)
    }

    pub fn hang_up(&mut self) {
        self.links.clear();
    }

    /// Called between holds. It takes some clients to a new primary while others still use the
    /// old one. A holder moves only when its server fails it.
    pub fn follow_sentinels(&mut self) {
        let due = self.looked_up.elapsed() > SENTINEL_POLL;
        if due && matches!(self.directory, Directory::Sentinels(_)) {
            self.look_up();
        }
    }

    /// Sends the call once, and learns from the outcome where to send the next.
    pub fn send(&mut self, call: Call, caller: &Caller) -> Outcome {
        let port = self.port();
        let outcome = self.exchange(call, caller).unwrap_or(Outcome::NoAnswer);
        if outcome == Outcome::NoAnswer {
            self.links.remove(&port);
        }
        match outcome {
            Outcome::NoAnswer | Outcome::Retry("READONLY") => self.look_up(),
            // Some clients stay, so that an old primary is asked for as long as it lasts.
            Outcome::Retry("NOREPLICAS" | "CLUSTERDOWN") if self.source != NEAR_CLIENTS => {
                self.look_up()
            }
            _ => {}
        }
        outcome
    }

    fn exchange(&mut self, call: Call, caller: &Caller) -> io::Result<Outcome> {
        let (port, asking) = (self.port(), self.detour.take().is_some());
        let Link { plain, subscribed, channel } = match self.links.entry(port) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => match Link::open(self.source, port) {
                Ok(link) => entry.insert(link),
                Err(_) => {
                    self.look_up();
                    return Ok(Outcome::Retry("unreachable"));
                }
            },
        };
        let waiting = match call {
            Call::Acquire(Request { waiting, .. }) => waiting,
            _ => Waiting::Try,
        };
        let (queueing, limit) = match waiting {
            Waiting::Try => (false, Duration::ZERO),
            Waiting::Wait(limit) => (false, limit),
            Waiting::Queue(limit) => (true, limit),
        };
        if queueing && subscribed.is_none() {
            let conn = subscribed.insert(connect(self.source, port)?);
            conn.try_call(&format!("SUBSCRIBE {channel}"))?;
        }
        plain.set_timeout(limit + REPLY_TIMEOUT)?;
        if asking {
            plain.try_call("ASKING")?;
        }
        let reply = plain.try_call(&command(call, caller, channel))?;
        if let Some(conn) = subscribed.as_mut().filter(|_| queueing && reply.is_null()) {
            conn.set_timeout(limit + REPLY_TIMEOUT)?;
            return Ok(outcome_of_message(&conn.try_recv()?.items()[2].text(), caller));
        }
        let named_port = || reply.error().rsplit(':').next()?.parse().ok();
        match reply.code() {
            Some("MOVED") => self.home = named_port().unwrap_or(self.home),
            Some("ASK") => self.detour = named_port(),
            _ => {}
        }
        Ok(outcome_of_reply(call, &reply))
    }

    pub fn look_up(&mut self) {
        self.lookups += 1;
        self.looked_up = Instant::now();
        let next = |ports: &[u16]| ports[self.lookups % ports.len()];
        self.home = match &self.directory {
            Directory::Servers(ports) => next(ports),
            Directory::Sentinels(ports) => {
                primary_named_by(self.source, next(ports)).unwrap_or(self.home)
            }
        };
    }
}

fn primary_named_by(source: Ipv4Addr, sentinel: u16) -> Option<u16> {
    let question = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {}", Sentinels::SERVICE);
    let address = connect(source, sentinel).and_then(|mut conn| conn.try_call(&question)).ok()?;
    address.items()[1].text().parse().ok()
}
