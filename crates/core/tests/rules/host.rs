//! Keeps keys and a clock for an engine, as the module's server layer does.

use dlock_core::format::Elapsed;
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

pub struct Host {
    pub engine: Engine,
    pub keys: BTreeMap<String, LockId>,
    pub ms: u64,
    pub events: BTreeMap<String, Vec<Event>>,
    /// The key, the owner and the outcome.
    pub wakes: Vec<(String, String, Outcome)>,
    pub replicated_bytes: usize,
    /// Is sent every effect.
    pub replica: Option<Box<Host>>,
}

impl Host {
    pub fn new() -> Self {
        Self {
            engine: Engine::new(Time(0)),
            keys: BTreeMap::new(),
            ms: 0,
            events: BTreeMap::new(),
            wakes: Vec::new(),
            replicated_bytes: 0,
            replica: None,
        }
    }

    /// Runs a command such as `ACQUIRE key owner 100`, and renders its reply.
    pub fn call(&mut self, client: ClientId, line: &str) -> String {
        let words: Vec<_> = line.split(' ').collect();
        let (key, owner, args) =
            (words[1], words[2], words[2..].iter().map(|word| word.as_bytes()));
        let reply = match words[0] {
            "CHECK" => {
                self.view(key).check(request::check(args).unwrap()).map(|left| left.to_string())
            }
            command => self.write(key, owner, |turn| match command {
                "ACQUIRE" => {
                    turn.acquire(&request::acquire(args)?, client).map(|reply| match reply {
                        Acquired::Granted(token) => format!("token {token}"),
                        Acquired::Busy => "busy".into(),
                        Acquired::Waiting(_) => "waiting".into(),
                    })
                }
                "REENTER" => turn.reenter(&request::reenter(args)?).map(|depth| depth.to_string()),
                "RENEW" => turn.renew(&request::renew(args)?, client).map(|left| left.to_string()),
                "RELEASE" => turn.release(&request::release(args)?).map(|depth| depth.to_string()),
                _ => Ok(turn.cancel(request::cancel(args)?).to_string()),
            }),
        };
        reply.unwrap_or_else(|refusal| refusal.to_string().split(' ').next().unwrap().into())
    }

    pub fn view<'a>(&'a self, key: &'a str) -> View<'a> {
        self.engine.view(name(key), self.keys.get(key).copied(), at(self.ms).time)
    }

    fn write<T>(&mut self, key: &str, owner: &str, rule: impl FnOnce(&mut Turn<'_>) -> T) -> T {
        let (id, mut journal) = (self.keys.get(key).copied(), Journal::default());
        let result = rule(&mut self.engine.turn(name(key), id, at(self.ms), &mut journal));
        self.carry_out(key, owner, journal);
        result
    }

    fn carry_out(&mut self, key: &str, owner: &str, journal: Journal) {
        if journal.deleted {
            self.keys.remove(key).unwrap();
        }
        if let Some(id) = journal.created {
            assert_eq!(self.keys.insert(key.into(), id), None);
        }
        for effect in journal.effects() {
            if let Effect::Record(record) = effect {
                self.replicated_bytes += record.len();
            }
            let Some(replica) = &mut self.replica else { continue };
            replica.ms = self.ms;
            replica.write(key, owner, |turn| match effect {
                Effect::Record(record) => turn.replay(record, Elapsed::Nothing).unwrap(),
                Effect::Verbatim => turn.replay_release(owner.as_bytes()),
            });
        }
        if !journal.events.is_empty() {
            self.events.entry(key.into()).or_default().extend(journal.events);
        }
        for (waiter, outcome) in journal.wakes {
            self.wakes.push((text(waiter.name.get().key), text(&waiter.owner), outcome));
        }
    }

    /// Does only what the engine says is due, so a deadline that it forgets stays undone.
    pub fn run_timer(&mut self) {
        let now = at(self.ms);
        while self.engine.next_chore_at() <= now.time {
            let mut journal = Journal::default();
            self.engine.do_chores(now.time, &mut journal);
            self.carry_out("", "", journal);
        }
        while self.engine.next_task_at() <= now.time {
            let Some(task) = self.engine.next_task(now.time) else { continue };
            let (key, mut journal) = (text(task.name().key), Journal::default());
            self.engine.perform(
                &task,
                Found::Usable(self.keys.get(&key).copied()),
                now,
                &mut journal,
            );
            self.carry_out(&key, "", journal);
        }
    }

    pub fn delete(&mut self, key: &str) {
        if let Some(id) = self.keys.remove(key) {
            self.engine.unlinked(id, name(key), self.replica.is_some());
            self.engine.freed(id);
        }
        if let Some(replica) = &mut self.replica {
            replica.delete(key);
        }
    }
}
