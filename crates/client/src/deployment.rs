//! One server, Sentinel service or Cluster: finds the primary for a key, and resends.
//!
//! The redis crate's own Sentinel and Cluster clients are not used, as they take no deadline and
//! hide their resends, and a lease is counted from the moment of sending.

use crate::pool::Pool;
use crate::settings::{Address, Settings};
use crate::text::inert;
use crate::{Error, ErrorKind, Result, locked};
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, RedisResult, Value, cmd};
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

/// How long a Sentinel's answer is trusted. A replaced primary goes on taking writes for a while,
/// so waiting for an error is not enough.
const SENTINEL_TRUST: Duration = Duration::from_millis(500);
const MAX_REDIRECTS: usize = 4;
const SLOTS: usize = 16_384;

pub(crate) type Fields = HashMap<String, Value>;

pub(crate) struct Deployment {
    pub pool: Pool,
    pub timeout: Duration,
    sentinel: Option<(String, Pool)>,
    view: Mutex<View>,
}

#[derive(Default)]
struct View {
    /// Whom to ask, first things first. One that fails goes to the back.
    seeds: VecDeque<Address>,
    has_answered: bool,
    is_cluster: bool,
    /// Whether `is_cluster` and `seeds` are up to date.
    surveyed: bool,
    /// What the Sentinels said last.
    primary: Option<Address>,
    /// When they were last asked, unless that primary has failed since.
    asked: Option<Instant>,
    /// What redirections have taught.
    slots: HashMap<Slot, Address>,
}

pub(crate) struct Node {
    pub address: Address,
    /// A primary, and not one that has failed and been replaced.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub serves: bool,
}

impl Deployment {
    pub fn new(settings: Settings) -> Self {
        Self {
            pool: Pool::new(settings.login),
            timeout: settings.timeout,
            sentinel: settings.sentinel.map(|found| (found.service, Pool::new(found.login))),
            view: Mutex::new(View { seeds: settings.seeds.into(), ..View::default() }),
        }
    }

    /// How long one attempt may take: short enough to leave time for a second.
    pub fn reply_time(&self) -> Duration {
        self.timeout / 2
    }

    /// Until it has, no command on a lock has been sent.
    pub fn has_answered(&self) -> bool {
        locked(&self.view).has_answered
    }

    pub fn fails_over(&self) -> bool {
        self.sentinel.is_some() || locked(&self.view).is_cluster
    }

    /// Sends a command that is safe to repeat until it is answered or `deadline` has come.
    pub fn call<T: FromRedisValue>(
        &self,
        key: &[u8],
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T> {
        self.persist(deadline, &|_| false, |limit| self.attempt(key, command, limit))
    }

    /// Repeats `attempt`, which is given its own deadline, while it fails in a way that may pass,
    /// until `gives_up` says otherwise.
    pub fn persist<T>(
        &self,
        deadline: Instant,
        gives_up: &dyn Fn(&Error) -> bool,
        attempt: impl Fn(Instant) -> Result<T>,
    ) -> Result<T> {
        let mut backoff = Backoff::default();
        let mut failures = 0;
        let mut previous = None;
        loop {
            let error = match attempt(deadline.min(Instant::now() + self.reply_time())) {
                Err(error) if error.is_transient() || error.is_postponement() => error,
                result => return result,
            };
            // A server that waits for its replicas refuses slowly, so the deadline may have cut
            // off the same refusal again.
            if error.leaves_doubt() && Instant::now() >= deadline {
                return Err(previous.filter(Error::is_postponement).unwrap_or(error));
            }
            failures += 1;
            // An address that has never worked is more likely wrong than in trouble.
            let hopeless = !self.has_answered() && failures > locked(&self.view).seeds.len();
            let pause = backoff.next();
            // An attempt with no time to succeed would only hide the real cause.
            if hopeless || gives_up(&error) || Instant::now() + pause * 2 >= deadline {
                return Err(error);
            }
            previous = Some(error);
            thread::sleep(pause);
        }
    }

    /// Sends a command once, following redirections.
    pub fn attempt<T: FromRedisValue>(
        &self,
        key: &[u8],
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T> {
        let slot = Slot::for_key(key);
        let entrance = self.entrance(deadline)?;
        let mut address = locked(&self.view).slots.get(&slot).cloned().unwrap_or(entrance);
        let (mut asking, mut redirects) = (false, 0);
        loop {
            let result = self.pool.exchange(&address, deadline, |connection| {
                if asking {
                    cmd("ASKING").exec(connection)?;
                }
                command.query(connection)
            });
            let error = match result {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let target = match error.redirect_node() {
                Some((target, _)) => Address::parse(target),
                None if error.code() == Some("READONLY") => self.successor(&address, deadline),
                None => None,
            };
            let Some(target) = target.filter(|_| redirects < MAX_REDIRECTS) else {
                return Err(self.failed(&address, &error));
            };
            address = relative_to(&address, target);
            asking = error.code() == Some("ASK");
            redirects += 1;
            if error.code() == Some("MOVED") {
                locked(&self.view).slots.insert(slot, address.clone());
            }
        }
    }

    /// The primary that a demoted one now follows. After a planned failover it knows that a second
    /// or two before the Sentinels do. An ACL may forbid the question, which only costs that time.
    fn successor(&self, demoted: &Address, deadline: Instant) -> Option<Address> {
        self.sentinel.as_ref()?;
        locked(&self.view).asked = None;
        let deadline = deadline.min(Instant::now() + self.reply_time());
        let (_role, host, port, link, _offset): (String, String, u16, String, i64) =
            self.pool.query(demoted, &cmd("ROLE"), deadline).ok()?;
        (link == "connected").then_some(Address { host, port })
    }

    /// Every server that may have locks, now or after a failover within a cluster.
    #[cfg(feature = "cli")]
    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.persist(Instant::now() + self.timeout, &|_| false, |deadline| {
            let address = self.entrance(deadline)?;
            if !locked(&self.view).is_cluster {
                return Ok(vec![Node { address, serves: true }]);
            }
            self.cluster_nodes(&address, deadline).map_err(|error| self.failed(&address, &error))
        })
    }

    /// Sends a command with no key to one of [`Self::nodes`].
    #[cfg(feature = "cli")]
    pub fn ask<T: FromRedisValue>(&self, node: &Address, command: &Cmd) -> Result<T> {
        let reply = self.pool.query(node, command, Instant::now() + self.timeout);
        reply.map_err(|error| self.failed(node, &error))
    }

    /// Where to send a command, short of knowing better.
    fn entrance(&self, deadline: Instant) -> Result<Address> {
        // The deadline may be that of a long wait, which is no reason to wait long here.
        let deadline = deadline.min(Instant::now() + self.reply_time());
        if let Some((service, pool)) = &self.sentinel {
            return self.primary(service, pool, deadline);
        }
        let view = locked(&self.view);
        let (address, surveyed) = (view.seeds[0].clone(), view.surveyed);
        drop(view);
        if !surveyed {
            self.survey(&address, deadline)?;
        }
        Ok(address)
    }

    /// Learns whether this is a cluster, and of other nodes to turn to should this one die.
    fn survey(&self, address: &Address, deadline: Instant) -> Result<()> {
        let hello = self.pool.query::<Fields>(address, &cmd("HELLO"), deadline);
        let mode = field::<String>(&hello.map_err(|error| self.failed(address, &error))?, "mode");
        if mode.as_deref() == Some("sentinel") {
            let message = format!("{address} is a Sentinel: add ?sentinel=SERVICE to the URL");
            return Err(Error::invalid(message));
        }
        let is_cluster = mode.as_deref() == Some("cluster");
        if is_cluster {
            // An ACL may forbid this. Redirections still work then.
            let _ = self.cluster_nodes(address, deadline);
        } else if locked(&self.view).seeds.len() > 1 {
            // Turning from one independent server to another would give a lock two holders.
            let message = format!("{address} is not in a cluster, so its URL cannot have addr");
            return Err(Error::invalid(message));
        }
        let mut view = locked(&self.view);
        (view.has_answered, view.surveyed, view.is_cluster) = (true, true, is_cluster);
        Ok(())
    }

    fn cluster_nodes(&self, asked: &Address, deadline: Instant) -> RedisResult<Vec<Node>> {
        let shards: Vec<Fields> = self.pool.query(asked, cmd("CLUSTER").arg("SHARDS"), deadline)?;
        let port_field = if self.pool.uses_tls() { "tls-port" } else { "port" };
        let members = |shard: &Fields| field::<Vec<Fields>>(shard, "nodes").unwrap_or_default();
        let text = |member: &Fields, name| field::<String>(member, name).unwrap_or_default();
        let is_primary = |member: &Fields| text(member, "role") == "master";
        let is_up =
            |member: &Fields| is_primary(member) && !text(member, "health").starts_with("fail");
        // Whether a failed primary has been replaced shows only in the slots that the others have.
        let live = shards.iter().filter(|shard| members(shard).iter().any(is_up));
        let ranges =
            live.filter_map(|shard| field::<Vec<(usize, usize)>>(shard, "slots")).flatten();
        let is_whole = ranges.map(|(first, last)| (first..=last).count()).sum::<usize>() >= SLOTS;
        let describe = |member: Fields| {
            let named =
                Address { host: text(&member, "endpoint"), port: field(&member, port_field)? };
            let serves = if is_whole { is_up(&member) } else { is_primary(&member) };
            Some(Node { address: relative_to(asked, named), serves })
        };
        let nodes: Vec<_> = shards.iter().flat_map(members).filter_map(describe).collect();
        let seeds = &mut locked(&self.view).seeds;
        for node in &nodes {
            if !seeds.contains(&node.address) {
                seeds.push_back(node.address.clone());
            }
        }
        Ok(nodes)
    }

    fn primary(&self, service: &str, pool: &Pool, deadline: Instant) -> Result<Address> {
        let view = locked(&self.view);
        let (known, asked, sentinels) = (view.primary.clone(), view.asked, view.seeds.clone());
        drop(view);
        if let Some(address) = &known
            && asked.is_some_and(|asked| asked.elapsed() < SENTINEL_TRUST)
        {
            return Ok(address.clone());
        }
        // Silent Sentinels must leave time for the command itself.
        let share =
            deadline.saturating_duration_since(Instant::now()) / (sentinels.len() as u32 + 1);
        let mut question = cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(service);
        let ask = |sentinel: &Address| {
            let answer =
                pool.query::<Option<(String, u16)>>(sentinel, &question, Instant::now() + share);
            let (host, port) =
                answer.map_err(|error| self.failed(sentinel, &error))?.ok_or_else(|| {
                    let message = format!("{sentinel} knows no service named {}", inert(service));
                    Error::new(ErrorKind::Unavailable, message)
                })?;
            Ok(Address { host, port })
        };
        let mut answer = ask(&sentinels[0]);
        for sentinel in sentinels.iter().skip(1) {
            answer = answer.or_else(|_| ask(sentinel));
        }
        // Losing the Sentinels is no reason to lose the locks.
        let address = answer.or_else(|error| known.ok_or(error))?;
        let mut view = locked(&self.view);
        (view.primary, view.asked) = (Some(address.clone()), Some(Instant::now()));
        view.has_answered = true;
        Ok(address)
    }

    /// Steers the next attempt away from a server in trouble.
    fn failed(&self, address: &Address, error: &redis::RedisError) -> Error {
        let error = Error::from_redis(address, error);
        if error.is_transient() {
            let mut view = locked(&self.view);
            // Nodes come and go. Elsewhere a new survey would only hold up the resend.
            view.surveyed &= !view.is_cluster;
            view.slots.retain(|_, owner| owner != address);
            let is_primary = view.primary.as_ref() == Some(address);
            if is_primary {
                view.asked = None;
            }
            // The Sentinel that named a replaced primary may be cut off together with it.
            let is_replaced = is_primary && matches!(error.code(), Some("READONLY" | "NOREPLICAS"));
            if is_replaced || view.seeds[0] == *address {
                view.seeds.rotate_left(1);
            }
        }
        error
    }
}

/// A cluster node that does not know a host means the one that it was reached on.
fn relative_to(asked: &Address, named: Address) -> Address {
    match named.host.as_str() {
        "" | "?" => Address { host: asked.host.clone(), port: named.port },
        _ => named,
    }
}

pub(crate) fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    T::from_redis_value_ref(fields.get(name)?).ok()
}

/// Pauses that grow to at most 200 ms, with jitter so that rivals drift apart.
pub(crate) struct Backoff {
    ceiling_ms: u64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { ceiling_ms: 4 }
    }
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.ceiling_ms = (self.ceiling_ms * 2).min(200);
        Duration::from_millis(fastrand::u64(self.ceiling_ms / 4..=self.ceiling_ms))
    }
}
