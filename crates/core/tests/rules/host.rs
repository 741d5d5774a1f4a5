//! Keeps keys and a clock for an engine, as the module's server layer does. Its disk takes no time.

use dlock_core::codec::{self, Elapsed};
use dlock_core::succession::{Reading, StreamPosition};
use dlock_core::*;
use std::collections::BTreeMap;

pub const EPOCH_MICROS: u64 = 1_800_000_000_000_000;

pub fn name(key: &str) -> Name<'_> {
    Name { db: 0, key: key.as_bytes() }
}

pub fn at(ms: u64) -> Now {
    Now { time: Time(0).plus_ms(ms), date_micros: EPOCH_MICROS + ms * 1_000 }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

fn code(refusal: Refusal) -> String {
    refusal.to_string().split(' ').next().unwrap().into()
}

/// One command of the replication stream.
#[derive(Clone, Debug)]
pub enum Command {
    Apply(Vec<(String, Vec<u8>)>),
    Release { key: String, owner: String },
    Del(String),
    Rename(String, String),
    Restore(String, Vec<u8>),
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
    /// What the latest command's reply waits for.
    pub promise: Option<PromiseId>,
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
            promise: None,
            answers: Vec::new(),
            work: 0,
            latest_waiter: None,
            replica: None,
        }
    }

    pub fn replica() -> Self {
        let mut host = Self { is_primary: false, ..Self::new() };
        host.engine.start_as(false, false);
        host
    }

    pub fn configure(&mut self, settings: Settings) {
        self.engine.configure(settings, self.now().time);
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
        let mut caller =
            request::Caller { client, number: None, can_wait: true, lacks_memory: false };
        if let [.., "SESSION", name, number] = words[..] {
            let session =
                request::InSession { name: name.as_bytes(), number: number.parse().unwrap() };
            match self.engine.enter_session(b"app", session, caller, self.now().time) {
                Ok(in_session) => caller = in_session,
                Err(refusal) => return code(refusal),
            }
        }
        let reply = match words[0] {
            "CHECK" => {
                let (id, claim) =
                    (self.keys.get(keys[0]).copied(), request::claim(args).unwrap().0);
                self.engine.check(name(keys[0]), id, claim, true, self.now()).map(|checked| {
                    self.promise = checked.promise;
                    self.sync_disk();
                    if let Some(record) = checked.record {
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
                "REENTER" => {
                    it.reenter(&request::reenter(args)?, caller).map(|depth| depth.to_string())
                }
                "RENEW" => it.renew(&request::renew(args)?, caller).map(|left| left.to_string()),
                "RELEASE" => it.release(&request::release(args)?).map(|depth| depth.to_string()),
                "MRELEASE" => it.release_all(&request::release(args)?).map(|depths| {
                    let held = keys.iter().zip(depths).filter(|it| it.1.is_some());
                    held.map(|it| *it.0).collect()
                }),
                "DOWNGRADE" => {
                    it.downgrade(request::claim(args)?.0, caller).map(|left| left.to_string())
                }
                _ => Ok(it.cancel(request::owner(args)?).to_string()),
            }),
        };
        reply.unwrap_or_else(code)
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
        self.sync_disk();
        self.announce(names, effects);
        result
    }

    /// Writes the module's files, and lets go of the replies that waited only for them.
    fn sync_disk(&mut self) {
        let now = self.now();
        let clocks = Reading { boot_id: b"boot", time: now.time, wall_micros: now.date_micros };
        let work = self.engine.disk_work(None, clocks, now);
        if let Some((version, _)) = work.state {
            self.engine.state_synced(Ok(version), now.time);
        }
        if let Some((batch, ..)) = work.journal {
            self.engine.journal_synced(Ok(batch));
        }
        let kept = self.engine.take_kept(now.time);
        self.promise.take_if(|promise| kept.contains(promise));
    }

    fn announce(&mut self, names: &[&str], effects: Effects) {
        for (key, event) in effects.events {
            self.events.entry(names[usize::from(key)].into()).or_default().push(event);
        }
        for wake in effects.wakes {
            self.latest_waiter = Some(wake.waiter);
            let (key, owner) = (text(wake.names[0].get().key), text(&wake.owner));
            self.wakes.push((key, owner, wake.outcome));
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
            Command::Del(key) => self.drop_key(key),
            Command::Rename(from, to) => {
                self.drop_key(to);
                let id = self.keys.remove(from).unwrap();
                self.engine.unlinked(id, name(from), self.is_primary, self.now().time);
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
            self.engine.unlinked(id, name(key), self.is_primary, self.now().time);
            self.engine.freed(id, self.now().time);
        }
    }

    pub fn delete(&mut self, key: &str, evicted: bool) {
        self.run(&Command::Del(key.into()));
        if evicted {
            self.engine.evicted(name(key), self.now().time);
        }
    }

    /// Becomes the primary, with a full grace.
    pub fn promote(&mut self) {
        self.is_primary = true;
        self.engine.promoted(self.position(), self.now());
    }

    pub fn demote(&mut self) {
        self.is_primary = false;
        self.engine.demoted(self.position(), self.now().time);
    }

    fn position(&self) -> StreamPosition {
        StreamPosition { history: [0; 40], offset: 0 }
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
        let (moment, mut effects) = (self.now(), Effects::default());
        let now = moment.time;
        let allowed = if self.is_primary && !self.is_paused { Priority::ALL.len() } else { 1 };
        let mut priorities = Priority::ALL.into_iter().take(allowed);
        match priorities.find_map(|priority| self.engine.next_step(priority, moment, &mut effects))
        {
            None => return false,
            Some(Step::Done) => self.announce(&[], effects),
            Some(Step::Open(task)) => {
                let keys: Vec<_> = task.names().iter().map(|name| text(name.get().key)).collect();
                let keys: Vec<_> = keys.iter().map(String::as_str).collect();
                self.write(&keys, "", |it| it.perform(&task));
            }
            Some(Step::Locate(missing, last)) => {
                if let Some(&id) = self.keys.get(&text(last.get().key)) {
                    self.engine.seen_at(id, last.get(), now);
                }
                self.engine.located(missing, now);
            }
            Some(Step::Save | Step::SendKept) => self.sync_disk(),
            // Its replica, if it has one, is not on the server's list.
            Some(Step::Pulse | Step::TellPeers) => {}
            Some(Step::Answer(promise, is_confirmed)) => self.answers.push((promise, is_confirmed)),
            Some(Step::Scan) => {
                self.keys.iter().for_each(|(key, &id)| self.engine.seen_at(id, name(key), now));
                self.engine.scanned(now, now);
            }
        }
        self.work += 1;
        true
    }
}
