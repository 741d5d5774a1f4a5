//! Clients that talk to any server that calls itself a primary, and believe what they are told.

use crate::agenda::{Event, MS, Micros};
use crate::audit::Told;
use crate::server::{self, KEYS, State, Write, name};
use crate::sessions::{BlockedPoll, Pending, Revocation};
use crate::setup::Flaw;
use crate::world::{World, note};
use dlock_core::request::{Acquire, Caller, Claim, Release, Renew, Terms, Wait};
use dlock_core::{
    Acquired, ClientId, Hold, Millis, Mode, Outcome, PromiseId, Refusal, Token, Wake,
};

/// Few, so that each is used again and again.
const OWNERS: [&[u8]; 3] = [b"0", b"1", b"2"];
/// Each is one owner on one key.
pub const HOLDERS: usize = OWNERS.len() * KEYS.len();
/// It has a key to itself, and asks for it whenever a pause is being measured.
pub const PROBE: usize = KEYS.len() - 1;

pub fn key_of(holder: usize) -> usize {
    holder % KEYS.len()
}

pub fn owner_of(holder: usize) -> &'static [u8] {
    OWNERS[holder / KEYS.len()]
}

/// One key has two readers and a writer.
pub fn is_reader(holder: usize) -> bool {
    key_of(holder) == 0 && holder > 0
}

/// A command that has not been answered.
#[derive(Clone, Copy)]
pub struct Request {
    pub server: usize,
    client: ClientId,
    terms: Option<Terms>,
    /// The reply, if it is being held back.
    pub promised: Option<(PromiseId, Told)>,
    /// The hold may have more time left than the reply says.
    is_resend: bool,
}

#[derive(Default)]
pub struct Clients {
    /// Of the hold that each has not released. It may renew too late.
    pub tokens: [Option<Token>; HOLDERS],
    pub requests: [Option<Request>; HOLDERS],
    pub pending: [Option<Pending>; HOLDERS],
    pub polls: Vec<BlockedPoll>,
    pub revocations: Vec<Revocation>,
    /// How many more commands come in quick succession.
    flurry: u32,
    pub are_idle: bool,
    /// The command that is being sent is in `MULTI` or a script.
    is_in_script: bool,
    is_in_session: bool,
}

impl Clients {
    pub fn server_stopped(&mut self, server: usize) {
        self.requests.iter_mut().for_each(|it| *it = it.filter(|it| it.server != server));
        self.polls.retain(|it| it.server != server);
        self.revocations.retain(|it| it.server != server);
    }
}

impl World {
    /// Something is happening, so that this is the moment at which rules can fail.
    pub fn hurry_clients(&mut self) {
        (self.clients.flurry, self.clients.are_idle) = (self.rng.u32(4..16), false);
        self.agenda.add(self.now + 200, Event::Client);
    }

    pub fn next_client(&mut self) {
        if self.clients.are_idle {
            return;
        }
        self.send_command();
        self.clients.flurry = self.clients.flurry.saturating_sub(1);
        let is_split = self.others(self.leader).any(|it| self.servers[it].takes_writes(self.now));
        let longest = match () {
            _ if self.clients.flurry > 0 => 4 * MS,
            _ if is_split => self.setup.rest as Micros * MS / 4,
            _ => self.setup.rest as Micros * MS,
        };
        let rest = self.within(200..longest);
        self.agenda.add(self.now + rest, Event::Client);
    }

    pub fn send_command(&mut self) {
        // A resend is told from a new grant by the hold's age.
        self.now += 1;
        let holder = self.rng.usize(..OWNERS.len()) * KEYS.len() + self.rng.usize(..PROBE);
        let (key, first) = (key_of(holder), self.rng.usize(..self.servers.len()));
        let serves = |&it: &usize| self.servers[it].takes_writes(self.now) && self.has_key(it, key);
        let Some(server) = (first..self.servers.len()).chain(0..first).find(serves) else { return };
        if self.clients.requests[holder].is_some() {
            if self.one_in(3) {
                self.hang_up(holder);
            }
            return;
        }
        if self.clients.pending[holder].is_some() {
            return self.go_on_in_session(server, holder);
        }
        if self.one_in(24) {
            let caller = self.caller(server, holder);
            self.revoke(server, key, caller);
            return self.before_sleep(server);
        }
        let lease = self.setup.leases[self.rng.usize(..self.setup.leases.len())];
        // With confirmed holds, a script is promised nothing.
        self.clients.is_in_script = !self.setup.confirms && self.one_in(8);
        self.clients.is_in_session = !self.clients.is_in_script && self.one_in(3);
        match (self.clients.tokens[holder], self.rng.u32(..10)) {
            (Some(token), 0..3) => self.renew(server, holder, token, lease),
            (Some(token), 3) => self.check(server, holder, token),
            // One that knows of no hold may have left one, with a command that got no reply.
            (Some(_), 4..9) | (None, 0) => self.release(server, holder),
            _ => {
                let (terms, waits) = (self.random_terms(holder, lease), self.one_in(3));
                self.acquire(server, holder, terms, waits && !self.clients.is_in_script);
            }
        }
        self.clients.is_in_session = false;
        if std::mem::take(&mut self.clients.is_in_script) && self.clients.requests[holder].is_some()
        {
            self.wait_for_disk(server);
            let is_stuck =
                self.clients.requests[holder].is_some() && !self.servers[server].disk.is_full;
            assert!(!is_stuck, "a script's reply waits for more than the disk");
        }
        self.before_sleep(server);
    }

    fn random_terms(&mut self, holder: usize, lease: Millis) -> Terms {
        let autorenew = lease >= 10_000 && !self.clients.is_in_session && self.one_in(10);
        let minimum =
            self.setup.leases[0] * Millis::from(self.setup.leases[0] < 100_000 && self.one_in(20));
        let cap = autorenew.then_some((2 * lease).max(minimum));
        Terms { cap, autorenew, minimum, idempotent: !self.one_in(4), ..plain_terms(holder, lease) }
    }

    pub fn is_leading(&self, server: usize) -> bool {
        server == self.leader || self.cluster.importer == Some(server)
    }

    fn caller(&mut self, server: usize, holder: usize) -> Caller {
        self.connections += 1;
        let caller = Caller {
            client: self.connections,
            number: None,
            can_wait: !self.clients.is_in_script,
            lacks_memory: false,
        };
        if self.clients.is_in_session { self.enter_session(server, holder, caller) } else { caller }
    }

    pub fn acquire(&mut self, server: usize, holder: usize, terms: Terms, waits: bool) {
        let (key, owner, caller) = (key_of(holder), owner_of(holder), self.caller(server, holder));
        if self.setup.has(Flaw::ResendRenews) && terms.idempotent {
            let it = &self.servers[server];
            let hold =
                it.keys[key].and_then(|id| it.engine.lock(id)?.holds().find(|it| it.0 == owner));
            if let Some((_, hold)) = hold {
                return self.renew(server, holder, hold.token, terms.lease);
            }
        }
        let wait = waits.then_some(Wait { timeout: 100_000, channel: None });
        let request =
            Acquire { owner, terms, wait, keep: None, holding: Vec::new(), session: None };
        let (reply, promise) =
            self.transact(server, (key, owner), |it| it.acquire(&request, caller));
        note!(
            self,
            "{server}: {holder} acquires key {key}: {reply:?} {promise:?} {}",
            show(&terms)
        );
        let request = Request {
            server,
            client: caller.client,
            terms: Some(terms),
            promised: None,
            is_resend: false,
        };
        match reply {
            Ok(Acquired::Granted(token)) if caller.number.is_some() => self.hear_in_session(
                server,
                (holder, None),
                caller,
                Some((token, terms.lease, promise)),
            ),
            Ok(Acquired::Waiting(_)) if caller.number.is_some() => {
                self.hear_in_session(server, (holder, None), caller, None)
            }
            Ok(Acquired::Granted(token)) => self.granted(holder, request, token, promise),
            Ok(Acquired::Waiting(_)) => self.clients.requests[holder] = Some(request),
            Ok(Acquired::Busy) => {}
            Err(refusal) => self.hear_refusal(server, holder, refusal),
        }
    }

    fn granted(
        &mut self,
        holder: usize,
        mut request: Request,
        token: Token,
        promise: Option<PromiseId>,
    ) {
        let terms = request.terms.expect("a grant has terms");
        if self.clients.tokens[holder] != Some(token) {
            self.audit.resent(holder);
        }
        let [until, minimum_until] =
            [terms.lease, terms.minimum].map(|it| self.now + it as Micros * MS);
        let mut told = Told { token, since: self.now, until, minimum_until };
        // A resend gets the hold as it was first granted, with that one's cap and minimum time.
        let it = &self.servers[request.server];
        let hold = it.keys[key_of(holder)]
            .and_then(|id| it.engine.lock(id)?.holds().find(|it| it.1.token == token));
        let now = self.moment(request.server).time;
        // The owner's own wait, with other terms, may have been granted in this very command.
        let is_new = |it: &Hold| {
            it.granted_at == now
                && it.minimum >= terms.minimum
                && it.cap >= terms.cap
                && it.ms_left(now) <= terms.lease
        };
        if let Some((_, hold)) = hold.filter(|it| !is_new(&it.1)) {
            (told.minimum_until, request.is_resend) = (0, true);
            told.until = until.min(hold.capped_at().0.saturating_sub(it.monotonic));
        }
        self.reply(holder, request, told, promise);
    }

    fn claim(&self, holder: usize, token: Token) -> Claim<'static> {
        Claim {
            owner: owner_of(holder),
            token: Some(token).filter(|_| !self.setup.has(Flaw::NoTokenInRenewals)),
        }
    }

    fn renew(&mut self, server: usize, holder: usize, token: Token, lease: Millis) {
        let (claim, caller) = (self.claim(holder, token), self.caller(server, holder));
        let request = Renew { claim, lease, autorenew: false, session: None };
        let (reply, promise) =
            self.transact(server, (key_of(holder), claim.owner), |it| it.renew(&request, caller));
        note!(
            self,
            "{server}: {holder} renews key {} for {lease}: {reply:?} {promise:?}",
            key_of(holder)
        );
        self.hear_time_left(server, (holder, token), caller, reply, promise);
    }

    fn check(&mut self, server: usize, holder: usize, token: Token) {
        let (key, claim, now) = (key_of(holder), self.claim(holder, token), self.moment(server));
        let (caller, it) = (self.caller(server, holder), &mut self.servers[server]);
        let reply =
            it.engine.check(name(key), it.keys[key], claim, !self.clients.is_in_script, now);
        let promise = reply.as_ref().ok().and_then(|it| it.promise);
        if let Some(record) = reply.as_ref().ok().and_then(|it| it.record.as_ref()) {
            self.propagate(server, key, Write::Apply(record[..].into()));
        }
        let reply = reply.map(|it| it.left);
        note!(self, "{server}: {holder} checks key {key}: {reply:?} {promise:?}");
        self.hear_time_left(server, (holder, token), caller, reply, promise);
    }

    fn hear_time_left(
        &mut self,
        server: usize,
        (holder, token): (usize, Token),
        caller: Caller,
        reply: Result<Millis, Refusal>,
        promise: Option<PromiseId>,
    ) {
        match reply {
            Ok(left) if caller.number.is_some() => self.hear_in_session(
                server,
                (holder, Some(token)),
                caller,
                Some((left, left, promise)),
            ),
            Ok(left) => {
                let until = self.now + left as Micros * MS;
                let request =
                    Request { server, client: 0, terms: None, promised: None, is_resend: false };
                self.reply(
                    holder,
                    request,
                    Told { token, since: self.now, until, minimum_until: 0 },
                    promise,
                );
            }
            Err(refusal) => self.hear_refusal(server, holder, refusal),
        }
    }

    fn release(&mut self, server: usize, holder: usize) {
        self.audit.released(holder);
        let claim = Claim { owner: owner_of(holder), token: None };
        let request = Release { claim, depth: None, prefers_record: false };
        self.clients.tokens[holder] = None;
        let (reply, _) =
            self.transact(server, (key_of(holder), claim.owner), |it| it.release(&request));
        note!(self, "{server}: {holder} releases key {}: {reply:?}", key_of(holder));
    }

    /// Every client gives up what it has, and rests.
    pub fn release_all(&mut self) {
        self.clients.are_idle = true;
        (0..HOLDERS).for_each(|holder| self.hang_up(holder));
        // A session's wait would outlast its client by some seconds.
        for holder in 0..HOLDERS {
            self.clients.pending[holder] = None;
            self.transact(self.leader, (key_of(holder), b""), |it| it.cancel(owner_of(holder)));
        }
        (0..HOLDERS).for_each(|holder| self.release(self.leader, holder));
        self.before_sleep(self.leader);
    }

    fn hang_up(&mut self, holder: usize) {
        let is_running = |it: &mut Request| self.servers[it.server].state == State::Running;
        let Some(request) = self.clients.requests[holder].take_if(is_running) else { return };
        note!(self, "{}: {holder} hangs up", request.server);
        let (time, engine) =
            (self.moment(request.server).time, &mut self.servers[request.server].engine);
        engine.client_closed(request.client, time);
        request.promised.inspect(|it| engine.withdraw(it.0));
        self.before_sleep(request.server);
    }

    fn hear_refusal(&mut self, server: usize, holder: usize, refusal: Refusal) {
        use Refusal::*;
        match refusal {
            _ if !self.is_leading(server) => {}
            Held | NotHeldCapped | NotHeldRevoked | Abandoned => {}
            NotHeldFree | NotHeldTaken | NotHeldToken | NotHeldKept => {
                self.audit.denied(holder, false, self.now)
            }
            // The long holds of the last run may not be back yet.
            GraceOnHold { .. } if self.now < self.servers[server].serves_from + 10 * MS => {}
            GraceOnHold { .. } => {
                self.audit.denied(holder, true, self.now);
                self.refused(self.now, refusal);
            }
            Grace { .. } | MayBeReplaced | TooFewReplicas { .. } | Disk(_) => {
                self.refused(self.now, refusal)
            }
            Misuse(_) | LongLeaseCannotWait { .. } => {}
            _ => panic!("an unexpected refusal: {refusal}"),
        }
    }

    fn reply(&mut self, holder: usize, request: Request, told: Told, promise: Option<PromiseId>) {
        self.clients.requests[holder] =
            promise.map(|it| Request { promised: Some((it, told)), ..request });
        if promise.is_some() {
            return;
        }
        let is_leading = self.is_leading(request.server);
        self.audit.told(holder, told, is_leading, self.now);
        self.clients.tokens[holder] = Some(told.token);
        if holder == PROBE && is_leading && self.audit.pause.is_running() {
            note!(self, "the pause is over");
            self.audit.pause.granted(self.now);
            self.hurry_clients();
        }
    }

    pub fn answer(&mut self, server: usize, promise: PromiseId, is_kept: bool) {
        self.answer_revocation(server, promise, is_kept);
        let is_it =
            |it: &Request| it.server == server && it.promised.is_some_and(|it| it.0 == promise);
        let Some(holder) =
            self.clients.requests.iter().position(|it| it.as_ref().is_some_and(is_it))
        else {
            return;
        };
        note!(self, "{server}: {holder} hears of {promise:?}: {is_kept}");
        let request = self.clients.requests[holder].take().expect("it was found");
        let (_, told) = request.promised.expect("it was found");
        // A long lease may wait, and a confirmed one may have a slow replica.
        let may_wait = self.setup.confirms
            || told.is_long()
            || request.is_resend
            || self.now < told.since + 200 * MS;
        if self.is_leading(server) && !(is_kept && may_wait) {
            self.refused(told.since, (promise, is_kept));
        }
        if is_kept {
            self.reply(holder, request, told, None);
        }
    }

    pub fn deliver(&mut self, server: usize, wakes: Vec<Wake>) {
        for wake in wakes {
            let holder =
                usize::from(wake.owner[0] - b'0') * KEYS.len() + server::key_of(&wake.names[0]);
            note!(self, "{server}: {holder} wakes: {:?} {:?}", wake.outcome, wake.promise);
            let request =
                self.clients.requests[holder].take_if(|it| it.client == wake.listener.client);
            if let (Some(request), Outcome::Granted(token)) = (request, wake.outcome) {
                self.granted(holder, request, token, wake.promise);
            }
        }
    }
}

pub fn plain_terms(holder: usize, lease: Millis) -> Terms {
    let (mode, limit) =
        if is_reader(holder) { (Mode::Shared, u64::MAX) } else { (Mode::Exclusive, 1) };
    Terms {
        mode,
        limit,
        weight: 1,
        lease,
        cap: None,
        minimum: 0,
        autorenew: false,
        idempotent: true,
    }
}

fn show(terms: &Terms) -> String {
    let Terms { lease, minimum, cap, idempotent, .. } = terms;
    format!("for {lease}, minimum {minimum}, cap {cap:?}, idempotent: {idempotent}")
}
