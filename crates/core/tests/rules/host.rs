//! Keeps keys and a clock for an engine, as the module's server layer does.

use dlock_core::codec::{self, Elapsed};
use dlock_core::*;
use std::collections::BTreeMap;

pub const EPOCH_MICROS: u64 = 1_800_000_000_000_000;

pub fn name(key: &str) -> Name<'_> {
    Name { db: 0, key: key.as_bytes() }
}

pub fn at(ms: u64) -> Now {
    Now { time: Time(0).plus_ms(ms), wall_micros: EPOCH_MICROS + ms * 1_000 }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

/// One command of the replication stream.
#[derive(Clone, Debug)]
pub enum Command {
    Apply(Vec<(String, Vec<u8>)>),
    Release { key: String, owner: String },
    Del(String),
    Rename(String, String),
    Restore(String, Vec<u8>),
    Brief(Vec<u8>),
    AskForAcks,
}

pub struct Host {
    pub engine: Engine,
    pub keys: BTreeMap<String, LockId>,
    pub ms: u64,
    pub is_primary: bool,
    /// The timer may not write.
    pub is_paused: bool,
    pub events: BTreeMap<String, Vec<Event>>,
    /// The key, the owner and the outcome.
    pub wakes: Vec<(String, String, Outcome)>,
    /// What it has sent as a primary, unless `replica` took it.
    pub stream: Vec<Command>,
    pub replicated_bytes: usize,
    pub history: History,
    /// Its replicas, and what they have acknowledged.
    pub followers: Vec<Replica>,
    /// What the latest command's reply waits for.
    pub promise: Option<PromiseId>,
    /// Grants to waiters that wait for replicas, each with the key and the owner.
    pub promised_wakes: Vec<(PromiseId, String, String)>,
    /// The replies that were held back and that the timer has let go, and whether each is a success.
    pub answers: Vec<(PromiseId, bool)>,
    /// The jobs that it has done and the keys that it has opened.
    pub work: usize,
    /// The waiter of the latest wake.
    pub latest_waiter: Option<WaiterId>,
    /// Is sent every command at once.
    pub replica: Option<Box<Host>>,
}

impl Host {
    pub fn new() -> Self {
        Self {
            engine: Engine::new(Time(0)),
            keys: BTreeMap::new(),
            ms: 0,
            is_primary: true,
            is_paused: false,
            events: BTreeMap::new(),
            wakes: Vec::new(),
            stream: Vec::new(),
            replicated_bytes: 0,
            history: [0; 40],
            followers: Vec::new(),
            promise: None,
            promised_wakes: Vec::new(),
            answers: Vec::new(),
            work: 0,
            latest_waiter: None,
            replica: None,
        }
    }

    pub fn replica() -> Self {
        Self { is_primary: false, ..Self::new() }
    }

    pub fn now(&self) -> Now {
        at(self.ms)
    }

    /// Runs a command such as `ACQUIRE key owner 100`, and renders its reply. Several keys have
    /// commas between them, and `MRELEASE` replies those that were held.
    pub fn call(&mut self, client: ClientId, line: &str) -> String {
        let words: Vec<_> = line.split(' ').collect();
        let (owner, args) = (words[2], words[2..].iter().map(|word| word.as_bytes()));
        let mut keys: Vec<_> = words[1].split(',').collect();
        keys[1..].sort();
        let caller = request::Caller { client, can_wait: true, lacks_memory: false };
        let reply = match words[0] {
            "CHECK" => {
                let (id, claim) = (self.keys.get(keys[0]).copied(), request::claim(args).unwrap());
                self.engine.check(name(keys[0]), id, claim, true, self.now()).map(|checked| {
                    self.promise = checked.promise.as_ref().map(|it| it.0);
                    if let Some((_, record)) = checked.promise {
                        self.send(Command::Apply(vec![(keys[0].into(), record.to_vec())]));
                    }
                    checked.left.to_string()
                })
            }
            command => self.write(&keys, owner, |it| match command {
                "ACQUIRE" => {
                    it.acquire(&request::acquire(args)?, caller).map(|reply| match reply {
                        Acquired::Granted(token) => {
                            format!("token {token}")
                        }
                        Acquired::Busy => "busy".into(),
                        Acquired::Waiting(_) => "waiting".into(),
                    })
                }
                "REENTER" => it.reenter(&request::reenter(args)?).map(|depth| depth.to_string()),
                "RENEW" => it.renew(&request::renew(args)?, client).map(|left| left.to_string()),
                "RELEASE" => it.release(&request::release(args)?).map(|depth| depth.to_string()),
                "MRELEASE" => it.release_all(&request::release(args)?).map(|depths| {
                    let held = keys.iter().zip(depths).filter(|it| it.1.is_some());
                    held.map(|it| *it.0).collect()
                }),
                "DOWNGRADE" => it.downgrade(request::claim(args)?).map(|left| left.to_string()),
                _ => Ok(it.cancel(request::cancel(args)?).to_string()),
            }),
        };
        reply.unwrap_or_else(|refusal| refusal.to_string().split(' ').next().unwrap().into())
    }

    pub fn view<'a>(&'a self, key: &'a str) -> View<'a> {
        self.engine.view(name(key), self.keys.get(key).copied(), self.now().time)
    }

    fn write<T>(
        &mut self,
        names: &[&str],
        owner: &str,
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> T,
    ) -> T {
        let mut keys: Vec<_> = names
            .iter()
            .map(|&key| OpenKey::new(key.as_bytes(), self.keys.get(key).copied()))
            .collect();
        let (now, mut effects) = (self.now(), Effects::default());
        self.work += keys.len();
        let result = rule(&mut self.engine.transaction(0, &mut keys, now, &mut effects));
        let mut records = Vec::new();
        for (open, &key) in keys.iter_mut().zip(names) {
            if open.deleted() {
                self.keys.remove(key).unwrap();
            }
            if let Some(id) = open.created() {
                assert_eq!(self.keys.insert(key.into(), id), None);
            }
            match open.finish() {
                Some(Replication::Record(record)) => {
                    self.replicated_bytes += record.len();
                    records.push((key.into(), record.into()));
                }
                Some(Replication::Verbatim) => {
                    self.send(Command::Release { key: key.into(), owner: owner.into() })
                }
                None => {}
            }
        }
        if !records.is_empty() {
            self.send(Command::Apply(records));
        }
        self.promise = effects.promise;
        self.announce(names, effects);
        result
    }

    fn announce(&mut self, names: &[&str], effects: Effects) {
        for (key, event) in effects.events {
            self.events.entry(names[usize::from(key)].into()).or_default().push(event);
        }
        for wake in effects.wakes {
            self.latest_waiter = Some(wake.waiter);
            let (key, owner) = (text(wake.names[0].get().key), text(&wake.owner));
            match wake.promise {
                Some(promise) => self.promised_wakes.push((promise, key, owner)),
                None => self.wakes.push((key, owner, wake.outcome)),
            }
        }
    }

    fn send(&mut self, command: Command) {
        match &mut self.replica {
            Some(replica) => {
                replica.ms = self.ms;
                replica.run(&command);
            }
            None if self.is_primary => self.stream.push(command),
            None => {}
        }
    }

    /// Runs a command from the primary, or one of the server's own from a client.
    pub fn run(&mut self, command: &Command) {
        match command {
            Command::Apply(records) => {
                for (key, record) in records {
                    self.write(&[key], "", |it| it.replay(0, record, Elapsed::Nothing).unwrap());
                }
                return;
            }
            Command::Release { key, owner } => {
                return self.write(&[key], owner, |it| it.replay_release(owner.as_bytes()));
            }
            Command::Brief(record) => {
                self.engine.briefed(codec::read_briefing(record).ok(), self.now())
            }
            Command::AskForAcks => {}
            Command::Del(key) => self.drop_key(key),
            Command::Rename(from, to) => {
                self.drop_key(to);
                let id = self.keys.remove(from).unwrap();
                self.engine.unlinked(id, name(from), self.is_primary);
                self.keys.insert(to.clone(), id);
            }
            Command::Restore(key, record) => {
                let origin = if self.is_primary { Origin::Client } else { Origin::Replication };
                let id = self.engine.load(name(key), record, origin, self.now()).unwrap();
                self.drop_key(key);
                self.keys.insert(key.clone(), id);
            }
        }
        self.send(command.clone());
    }

    fn drop_key(&mut self, key: &str) {
        if let Some(id) = self.keys.remove(key) {
            self.engine.unlinked(id, name(key), self.is_primary);
            self.engine.freed(id);
        }
    }

    pub fn delete(&mut self, key: &str, evicted: bool) {
        self.run(&Command::Del(key.into()));
        if evicted {
            self.engine.evicted(name(key), self.now().time);
        }
    }

    /// Becomes the primary, with no briefing and so with a full grace.
    pub fn promote(&mut self) {
        self.is_primary = true;
        self.engine.promoted(
            StreamPosition { history: self.history, offset: 0 },
            0,
            self.now().time,
        );
    }

    pub fn dump(&self, key: &str) -> Option<Vec<u8>> {
        let lock = self.engine.lock(*self.keys.get(key)?).unwrap();
        Some(codec::record_of(lock.mode(), lock.holds(), self.now()).to_vec())
    }

    pub fn next_due(&self) -> Time {
        Priority::ALL.map(|priority| self.engine.next_due(priority)).into_iter().min().unwrap()
    }

    /// Does only what the engine says is due, so a deadline that it forgets stays undone.
    pub fn run_timer(&mut self) {
        while self.step() {}
    }

    /// Does one job, if any is due.
    pub fn step(&mut self) -> bool {
        let (now, mut effects) = (self.now().time, Effects::default());
        let allowed = if self.is_primary && !self.is_paused { Priority::ALL.len() } else { 1 };
        let mut priorities = Priority::ALL.into_iter().take(allowed);
        match priorities.find_map(|priority| self.engine.next_step(priority, now, &mut effects)) {
            None => return false,
            Some(Step::Done) => self.announce(&[], effects),
            Some(Step::Open(task)) => {
                let keys: Vec<_> = task.names().iter().map(|name| text(name.get().key)).collect();
                let keys: Vec<_> = keys.iter().map(String::as_str).collect();
                self.write(&keys, "", |it| it.perform(&task));
            }
            Some(Step::Locate(missing, last)) => {
                if let Some(&id) = self.keys.get(&text(last.get().key)) {
                    self.engine.seen_at(id, last.get());
                }
                self.engine.located(missing, now);
            }
            Some(Step::Brief) => {
                let briefing = self.engine.briefing(self.history, self.now());
                self.send(Command::Brief(codec::write_briefing(&briefing)));
            }
            Some(Step::AskOldPrimary) => {
                if self.engine.check_hand_over(&self.followers, now) {
                    self.send(Command::AskForAcks);
                }
            }
            Some(Step::Answer(promise, is_confirmed)) => self.answers.push((promise, is_confirmed)),
            Some(Step::Scan) => {
                self.keys.iter().for_each(|(key, &id)| self.engine.seen_at(id, name(key)));
                self.engine.scanned(now, now);
            }
        }
        self.work += 1;
        true
    }
}
