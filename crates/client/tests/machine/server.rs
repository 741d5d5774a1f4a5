//! `dlock-core` as a server with one key, which takes commands and gives replies.

use dlock_core::request::{self, Caller, InSession};
use dlock_core::*;
use redis::Value;
use std::collections::BTreeMap;

const KEY: Name<'static> = Name { db: 0, key: b"k" };
const USER: &[u8] = b"default";
const CALLER: Caller = Caller { client: 1, number: None, can_wait: true, lacks_memory: false };

pub type Reply = Result<Value, Refusal>;

pub struct Server {
    pub engine: Engine,
    lock: Option<LockId>,
    now: Now,
    /// The session of each connection that is blocked in a poll.
    polls: BTreeMap<ClientId, ClientId>,
}

impl Server {
    pub fn new() -> Self {
        let mut engine = Engine::new(Time(0));
        engine.configure(Settings { failover_grace: 0, ..Settings::default() }, Time(0));
        Self { engine, lock: None, now: moment(0), polls: BTreeMap::new() }
    }

    /// Sets the clock, and does what is due.
    pub fn advance(&mut self, micros: u64) {
        self.now = moment(micros);
        let next = |it: &mut Self| {
            let step = |priority| it.engine.next_step(priority, it.now, &mut Effects::default());
            Priority::ALL.into_iter().find_map(step)
        };
        while let Some(step) = next(self) {
            if let Step::Open(task) = step {
                self.write(|it| it.perform(&task));
            }
        }
    }

    pub fn next_due(&self) -> Time {
        Priority::ALL.map(|priority| self.engine.next_due(priority)).into_iter().min().unwrap()
    }

    pub fn hold_of(&self, owner: &str) -> Option<Hold> {
        self.engine.lock(self.lock?)?.holds().find(|it| it.0 == owner.as_bytes()).map(|it| it.1)
    }

    pub fn is_free(&self) -> bool {
        self.lock.is_none() && self.engine.waiter_count() == 0
    }

    pub fn revoke(&mut self) {
        self.write(|it| it.revoke(None, CALLER)).unwrap();
    }

    /// There is no reply yet to a poll that blocks.
    pub fn run(&mut self, connection: ClientId, words: &[String]) -> Option<Reply> {
        let args = words[2..].iter().map(String::as_bytes);
        if words[0] != "DLOCK.POLL" {
            return Some(self.change(&words[0], args));
        }
        match self.engine.poll(USER, &request::poll(args).unwrap(), connection, self.now.time) {
            Ok((session, true)) => self.polls.insert(connection, session).and(None),
            Ok((session, false)) => Some(self.collect(session)),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    pub fn answer_polls(&mut self) -> Vec<(ClientId, Reply)> {
        let ready = self.engine.take_ready_polls().into_iter();
        let sessions: Vec<_> = ready.map(|it| (it, self.polls.remove(&it).unwrap())).collect();
        sessions.into_iter().map(|(it, session)| (it, self.collect(session))).collect()
    }

    fn change<'a>(&mut self, verb: &str, args: impl Iterator<Item = &'a [u8]>) -> Reply {
        match verb {
            "DLOCK.ACQUIRE" => {
                let request = request::acquire(args)?;
                let (owner, lease) = (request.owner, request.terms.lease);
                self.in_session(request.session, |it, caller| {
                    Ok(match it.acquire(&request, caller)? {
                        Acquired::Granted(token) => {
                            Some(it.tell_session(caller, owner, token, lease))
                        }
                        Acquired::Waiting(_) => Some(None),
                        Acquired::Busy => None,
                    })
                })
            }
            "DLOCK.RENEW" => {
                let request = request::renew(args)?;
                self.in_session(request.session, |it, caller| {
                    let left = it.renew(&request, caller)?;
                    Ok(Some(it.tell_session(caller, request.claim.owner, left, left)))
                })
            }
            "DLOCK.DOWNGRADE" => {
                let (claim, session) = request::claim(args)?;
                self.in_session(session, |it, caller| {
                    let left = it.downgrade(claim, caller)?;
                    Ok(Some(it.tell_session(caller, claim.owner, left, left)))
                })
            }
            "DLOCK.RELEASE" => {
                let request = request::release(args)?;
                self.write(|it| it.release(&request)).map(|depth| Value::Int(depth.into()))
            }
            "DLOCK.ABANDON" => {
                let owner = request::owner(args)?;
                self.engine.refuse_owner([KEY].into_iter(), owner, self.now.time)?;
                Ok(Value::Int(self.write(|it| it.abandon(owner)).into()))
            }
            _ => panic!("an unknown command: {verb}"),
        }
    }

    /// The rule gives `None` for a busy lock, and `Some(None)` for a request that is pending.
    fn in_session(
        &mut self,
        session: Option<InSession<'_>>,
        rule: impl FnOnce(&mut Transaction<'_, '_>, Caller) -> Result<Option<Option<Told>>, Refusal>,
    ) -> Reply {
        let caller = self.engine.enter_session(USER, session.unwrap(), CALLER, self.now.time)?;
        Ok(match self.write(|it| rule(it, caller))? {
            Some(Some(told)) => outcome(session_id(caller.client), "OK", told),
            Some(None) => outcome(session_id(caller.client), "PENDING", Told::default()),
            None => outcome(session_id(caller.client), "TIMEOUT it is held", Told::default()),
        })
    }

    fn collect(&mut self, session: ClientId) -> Reply {
        let (cursor, reports) = self.engine.collect(session, self.now.time)?;
        let outcomes = reports.into_iter().map(|Report { number, result }| match result {
            Ok(told) => outcome(number, "OK", told),
            Err(refusal) => outcome(number, &refusal.to_string(), Told::default()),
        });
        Ok(Value::Array(vec![Value::Int(cursor as i64), Value::Array(outcomes.collect())]))
    }

    fn write<T>(&mut self, rule: impl FnOnce(&mut Transaction<'_, '_>) -> T) -> T {
        let (mut keys, mut effects) = ([OpenKey::new(KEY.key, self.lock)], Effects::default());
        let result = rule(&mut self.engine.transaction(0, &mut keys, self.now, &mut effects));
        self.lock = keys[0].created().or(self.lock.filter(|_| !keys[0].deleted()));
        result
    }
}

fn moment(micros: u64) -> Now {
    Now { time: Time(micros as i64), date_micros: 1_800_000_000_000_000 + micros }
}

fn outcome(id: u64, status: &str, Told { value, waited, left }: Told) -> Value {
    let [id, value, waited, left] = [id, value, waited, left].map(|it| Value::Int(it as i64));
    Value::Array(vec![id, Value::BulkString(status.into()), value, waited, left])
}
