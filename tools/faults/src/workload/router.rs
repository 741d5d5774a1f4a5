//! Takes one client's commands to the server that has its lock.

use super::Style;
use super::protocol::{Caller, outcome_of_message, outcome_of_reply};
use crate::deployment::Directory;
use crate::history::{Call, Outcome, Request, Waiting};
use crate::limits::STRANDED_AFTER;
use crate::network::NEAR_CLIENTS;
use dlock_harness::{Conn, Reply, Sentinels};
use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// After this a command that does not wait is given up and sent again.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
const SENTINEL_POLL: Duration = Duration::from_millis(250);

/// The connections to one server.
struct Link {
    plain: Conn,
    /// For `QUEUE`. It speaks RESP3 and listens on `channel`, so that a place in a queue and the
    /// means to hear of its outcome are lost together. Valkey would not let it block for `WAIT`.
    subscribed: Conn,
    channel: String,
}

impl Link {
    fn open(source: Ipv4Addr, port: u16) -> io::Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let channel = format!("outcomes:{}", OPENED.fetch_add(1, Relaxed));
        let (plain, mut subscribed) = (connect(source, port)?, connect(source, port)?);
        for line in ["HELLO 3", &format!("SUBSCRIBE {channel}")] {
            if let Reply::Error(error) = subscribed.try_call(line)? {
                return Err(io::Error::other(error));
            }
        }
        Ok(Self { plain, subscribed, channel })
    }
}

fn connect(source: Ipv4Addr, port: u16) -> io::Result<Conn> {
    Conn::open_from(source, port, REPLY_TIMEOUT)
}

pub struct Router {
    style: Style,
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
    /// Clients with different numbers start at different entries of the directory, and take
    /// different sides.
    pub fn new(style: Style, directory: Directory, number: usize) -> Self {
        let source = style.side(number);
        let (looked_up, links) = (Instant::now(), HashMap::new());
        let mut router = Self {
            style,
            source,
            directory,
            lookups: number,
            looked_up,
            home: 0,
            detour: None,
            links,
        };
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
        let queueing = matches!(waiting, Waiting::Queue(_));
        let conn =
            if queueing && self.style.queues_while_subscribed { &mut *subscribed } else { plain };
        let timeout = match waiting {
            Waiting::Try => REPLY_TIMEOUT,
            // Long enough for the checker to see a wait that the server forgot.
            Waiting::Wait(limit) | Waiting::Queue(limit) => limit.max(STRANDED_AFTER * 3),
        };
        conn.set_timeout(timeout)?;
        if asking {
            conn.try_call("ASKING")?;
        }
        conn.try_send_args(self.style.protocol.command(call, caller, channel))?;
        let mut reply = conn.try_recv()?;
        if reply.is_null() && queueing {
            subscribed.set_timeout(timeout)?;
            reply = subscribed.try_recv()?;
            if let Reply::Array(push) = &reply
                && let [_, _, message] = &push[..]
            {
                return Ok(outcome_of_message(&message.text(), caller));
            }
        }
        let named_port = || reply.error().rsplit(':').next()?.parse().ok();
        match reply.code() {
            Some("MOVED") => self.home = named_port().unwrap_or(self.home),
            Some("ASK") => self.detour = named_port(),
            _ => {}
        }
        Ok(outcome_of_reply(call, &reply))
    }

    fn look_up(&mut self) {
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
