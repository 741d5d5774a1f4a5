//! Clients, a server and the network between them. After each step, it checks that no client relies
//! on more time than the server gives it.

use super::server::{Reply, Server};
use crate::error::{Error, Result};
use crate::machine::{Claim, Engine, Id, Request, Standing, Terms, TimeLimit, Transmit};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub const HOP: Duration = Duration::from_millis(1);
/// The server's clock runs almost as fast as a client allows for.
const SERVER_PACE: f64 = 1.009;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    There,
    Back,
}

/// Says how long a command or its reply takes. `None` loses it.
pub type Network = Box<dyn FnMut(&str, Way) -> Option<Duration>>;

/// Each has the number of its exchange.
enum Event {
    Arrival(Vec<String>),
    Reply(Reply),
    Deadline,
}

#[derive(Clone)]
pub struct Call {
    pub client: usize,
    pub id: Id,
    pub claim: Arc<Claim>,
    pub limit: TimeLimit,
}

pub struct World {
    pub now: Instant,
    pub server: Server,
    pub clients: Vec<Engine>,
    pub network: Network,
    /// Every command so far, without `DLOCK.`.
    pub sent: Vec<String>,
    start: Instant,
    agenda: BTreeMap<(Instant, u64), (u64, Event)>,
    event_count: u64,
    /// The exchanges that their client has not heard the end of.
    open: BTreeMap<u64, (usize, Request)>,
    calls: Vec<Call>,
    call_count: usize,
}

impl World {
    pub fn new(clients: u128) -> Self {
        let start = Instant::now();
        Self {
            now: start,
            server: Server::new(),
            clients: (0..clients).map(|name| Engine::new(start, TIMEOUT, false, name)).collect(),
            network: Box::new(|_, _| Some(HOP)),
            sent: Vec::new(),
            start,
            agenda: BTreeMap::new(),
            event_count: 0,
            open: BTreeMap::new(),
            calls: Vec::new(),
            call_count: 0,
        }
    }

    pub fn acquire(&mut self, client: usize, terms: Terms, wait: Duration) -> Call {
        self.call_count += 1;
        let terms = Arc::new(Terms { keys: vec![b"k".into()], ..terms });
        let claim = Claim::new(terms, format!("owner{}", self.call_count));
        let limit = TimeLimit::new(self.now, wait, TIMEOUT);
        let id = self.clients[client].start(self.now, claim.clone(), limit, None);
        self.calls.push(Call { client, id, claim: claim.clone(), limit });
        Call { client, id, claim, limit }
    }

    pub fn tell(&mut self, call: &Call, change: fn(&mut Engine, Instant, Id)) {
        change(&mut self.clients[call.client], self.now, call.id);
    }

    pub fn standing(&mut self, call: &Call) -> Standing {
        self.clients[call.client].look(self.now, call.id).unwrap().standing()
    }

    pub fn holds(&mut self, call: &Call) -> bool {
        matches!(self.standing(call), Standing::Held(_))
    }

    pub fn prognosis(&mut self, call: &Call) -> Error {
        self.clients[call.client].look(self.now, call.id).unwrap().prognosis()
    }

    pub fn report(&mut self, call: &Call) -> Option<Result<()>> {
        self.clients[call.client].look(self.now, call.id).unwrap().report()
    }

    pub fn count(&self, verb: &str) -> usize {
        self.sent.iter().filter(|sent| *sent == verb).count()
    }

    /// Whether the lock is free, and no client has anything more to do.
    pub fn is_clean(&self) -> bool {
        let is_idle = |client: &Engine| client.poll_timeout().is_none() && client.endings == 0;
        self.server.is_free() && self.open.is_empty() && self.clients.iter().all(is_idle)
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        self.step();
        while self.now < end {
            let server_due = self.server.next_due().0.clamp(0, 1 << 50) as f64 / SERVER_PACE;
            let server_due = self.start + Duration::from_micros(server_due as u64 + 2);
            let timers = self.clients.iter().filter_map(Engine::poll_timeout);
            let events = self.agenda.keys().next().map(|&(moment, _)| moment);
            self.now = timers.chain(events).fold(end.min(server_due), Instant::min).max(self.now);
            self.step();
        }
    }

    fn step(&mut self) {
        self.server.advance(self.server_micros(self.now));
        if let Some(event) = self.agenda.first_entry().filter(|it| it.key().0 <= self.now) {
            match event.remove() {
                (exchange, Event::Arrival(words)) => {
                    if let Some(reply) = self.server.run(exchange, &words) {
                        self.send_back(exchange, reply);
                    }
                }
                (exchange, Event::Reply(reply)) => {
                    self.end(exchange, reply.map_err(|it| Error::from_reply("", &it.to_string())));
                }
                (exchange, Event::Deadline) => self.end(exchange, Err(Error::silence("it"))),
            }
        }
        self.server.answer_polls().into_iter().for_each(|(it, reply)| self.send_back(it, reply));
        for client in 0..self.clients.len() {
            self.clients[client].handle_timeout(self.now);
            while self.clients[client].poll_event().is_some() {}
            self.clients[client].poll_transmits().into_iter().for_each(|it| self.send(client, it));
        }
        self.audit();
    }

    fn audit(&mut self) {
        self.calls.retain(|call| self.clients[call.client].look(self.now, call.id).is_some());
        for call in self.calls.clone() {
            match self.standing(&call) {
                Standing::Held(lease) => {
                    let hold =
                        self.server.hold_of(&call.claim.owner).expect("a hold on the server");
                    assert_eq!(hold.token, lease.token);
                    assert!(
                        self.server_micros(lease.until) <= hold.ends_at.0 as u64,
                        "too much time"
                    );
                }
                Standing::Asking(_) => assert!(call.limit.deadline.is_none_or(|it| self.now < it)),
                Standing::Failed(_) | Standing::Lost(_) => {}
            }
        }
    }

    fn send(&mut self, client: usize, transmit: Transmit) {
        let words: Vec<String> =
            redis::from_redis_value(redis::parse_redis_value(&transmit.command).unwrap()).unwrap();
        let (exchange, verb) = (self.sent.len() as u64, words[0].replace("DLOCK.", ""));
        self.open.insert(exchange, (client, transmit.request));
        self.schedule(transmit.deadline, exchange, Event::Deadline);
        if let Some(delay) = (self.network)(&verb, Way::There) {
            self.schedule(self.now + delay, exchange, Event::Arrival(words));
        }
        self.sent.push(verb);
    }

    fn send_back(&mut self, exchange: u64, reply: Reply) {
        if let Some(delay) = (self.network)(&self.sent[exchange as usize], Way::Back) {
            self.schedule(self.now + delay, exchange, Event::Reply(reply));
        }
    }

    fn end(&mut self, exchange: u64, reply: Result<redis::Value>) {
        if let Some((client, request)) = self.open.remove(&exchange) {
            self.clients[client].handle_reply(self.now, request, reply);
        }
    }

    fn schedule(&mut self, moment: Instant, exchange: u64, event: Event) {
        self.event_count += 1;
        self.agenda.insert((moment, self.event_count), (exchange, event));
    }

    fn server_micros(&self, moment: Instant) -> u64 {
        ((moment - self.start).as_micros() as f64 * SERVER_PACE) as u64
    }
}

/// A network on which the next `verb` that goes that way takes `delay`, and all else one hop.
pub fn once(verb: &'static str, way: Way, delay: Option<Duration>) -> Network {
    let mut fault = Some(delay);
    Box::new(move |this, now| fault.take_if(|_| this == verb && now == way).unwrap_or(Some(HOP)))
}
