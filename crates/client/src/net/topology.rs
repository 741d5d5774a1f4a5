//! Which servers there are, and which of them is the primary for a key.

use super::fields::{Fields, field};
use super::pool::Pool;
use super::shards::{self, Node};
use crate::error::{Error, Result};
use crate::settings::{Address, Settings};
use crate::text::inert;
use crate::threads::locked;
use redis::cluster_routing::Slot;
use redis::cmd;
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How long a Sentinel's answer is trusted. A replaced primary goes on taking writes for a while,
/// so waiting for an error is not enough.
const SENTINEL_TRUST: Duration = Duration::from_millis(500);

pub(crate) struct Topology {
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
    /// The primary of the Sentinels' service.
    primary: Option<Address>,
    /// When they were last asked, unless that primary has failed since.
    asked: Option<Instant>,
    /// What redirections have taught.
    slots: HashMap<Slot, Address>,
}

impl Topology {
    pub fn new(settings: &Settings) -> Self {
        let sentinel = settings.sentinel.as_ref();
        Self {
            pool: Pool::new(settings.login.clone()),
            timeout: settings.timeout,
            sentinel: sentinel.map(|found| (found.service.clone(), Pool::new(found.login.clone()))),
            view: Mutex::new(View { seeds: settings.seeds.clone().into(), ..View::default() }),
        }
    }

    /// The node that is known to serve a slot.
    pub fn owner_of(&self, slot: Slot) -> Option<Address> {
        locked(&self.view).slots.get(&slot).cloned()
    }

    pub fn learn_owner(&self, slot: Slot, address: Address) {
        locked(&self.view).slots.insert(slot, address);
    }

    /// Records a slot that a cluster's entrance has served, so that its commands no longer share a
    /// batch with those that may be redirected to a silent node.
    pub fn confirm_guess(&self, slot: Slot, address: &Address) {
        let mut view = locked(&self.view);
        if view.is_cluster {
            view.slots.entry(slot).or_insert_with(|| address.clone());
        }
    }

    /// Where to send a command, short of knowing better.
    pub fn entrance(&self, deadline: Instant) -> Result<Address> {
        // The deadline may be that of a long wait, which is no reason to wait long here.
        let soon = || deadline.min(Instant::now() + self.timeout / 2);
        if let Some((service, pool)) = &self.sentinel {
            return self.primary(service, pool, soon());
        }
        let view = locked(&self.view);
        let (address, surveyed) = (view.seeds[0].clone(), view.surveyed);
        drop(view);
        if !surveyed {
            self.survey(&address, soon())?;
        }
        Ok(address)
    }

    /// The primary that a demoted one now follows. After a planned failover it knows that a second
    /// or two before the Sentinels do. An ACL may forbid the question, which only costs that time.
    pub fn successor(&self, demoted: &Address, deadline: Instant) -> Option<Address> {
        self.sentinel.as_ref()?;
        locked(&self.view).asked = None;
        let deadline = deadline.min(Instant::now() + self.timeout / 2);
        let (_role, host, port, link, _offset): (String, String, u16, String, i64) =
            self.pool.query(demoted, &cmd("ROLE"), deadline).ok()?;
        let successor = (link == "connected").then_some(Address { host: host.into(), port })?;
        locked(&self.view).primary = Some(successor.clone());
        Some(successor)
    }

    /// Every node of a cluster, or else the primary alone.
    #[cfg(feature = "cli")]
    pub fn nodes(&self, deadline: Instant) -> Result<Vec<Node>> {
        let address = self.entrance(deadline)?;
        if !locked(&self.view).is_cluster {
            return Ok(vec![Node { address: Ok(address), serves: true, shard: None }]);
        }
        self.cluster_nodes(&address, deadline).map_err(|error| self.failed(&address, error))
    }

    /// The service's name, and connections to its Sentinels.
    #[cfg(feature = "cli")]
    pub fn sentinel(&self) -> Option<&(String, Pool)> {
        self.sentinel.as_ref()
    }

    /// Steers the next attempt away from a server in trouble.
    pub fn failed(&self, address: &Address, error: Error) -> Error {
        if !error.is_transient() {
            return error;
        }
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
        view.has_answered |= error.code().is_some();
        if view.has_answered { error } else { error.never_answered(view.seeds.len()) }
    }

    /// Learns whether this is a cluster, and of other nodes to turn to should this one die.
    fn survey(&self, address: &Address, deadline: Instant) -> Result<()> {
        let mode = match self.pool.query::<Fields>(address, &cmd("HELLO"), deadline) {
            Ok(hello) => field::<String>(&hello, "mode"),
            // An operator may have renamed it.
            Err(error) if error.says("ERR", "unknown command") => None,
            Err(error) => return Err(self.failed(address, error)),
        };
        let is_cluster = match mode.as_deref() {
            Some("sentinel") => {
                let message = format!("{address} is a Sentinel: add ?sentinel=SERVICE to the URL");
                return Err(Error::invalid(message));
            }
            Some("standalone") => false,
            // An ACL may forbid the question. Redirections still work then.
            mode => self.cluster_nodes(address, deadline).is_ok() || mode == Some("cluster"),
        };
        let mut view = locked(&self.view);
        if !is_cluster && !view.is_cluster && view.seeds.len() > 1 {
            // Turning from one independent server to another would give a lock two holders.
            let message = format!("{address} is not in a cluster, so its URL cannot have addr");
            return Err(Error::invalid(message));
        }
        (view.has_answered, view.surveyed) = (true, true);
        view.is_cluster |= is_cluster;
        Ok(())
    }

    fn cluster_nodes(&self, asked: &Address, deadline: Instant) -> Result<Vec<Node>> {
        let shards: Vec<Fields> = self.pool.query(asked, cmd("CLUSTER").arg("SHARDS"), deadline)?;
        let nodes = shards::nodes(&shards, asked, self.pool.uses_tls());
        let seeds = &mut locked(&self.view).seeds;
        for address in nodes.iter().flat_map(|node| &node.address) {
            if !seeds.contains(address) {
                seeds.push_back(address.clone());
            }
        }
        Ok(nodes)
    }

    fn primary(&self, service: &str, pool: &Pool, deadline: Instant) -> Result<Address> {
        let view = locked(&self.view);
        if let Some(address) = &view.primary
            && view.asked.is_some_and(|asked| asked.elapsed() < SENTINEL_TRUST)
        {
            return Ok(address.clone());
        }
        let (known, sentinels) = (view.primary.clone(), view.seeds.clone());
        drop(view);
        // Silent Sentinels must leave time for the command itself.
        let share =
            deadline.saturating_duration_since(Instant::now()) / (sentinels.len() as u32 + 1);
        let mut question = cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(service);
        let ask = |sentinel: &Address| {
            let answer =
                pool.query::<Option<(String, u16)>>(sentinel, &question, Instant::now() + share);
            let unknown = || {
                let message = format!("{sentinel} knows no service named {}", inert(service));
                Error::unavailable(message)
            };
            let answer = answer.and_then(|found| found.ok_or_else(unknown));
            let (host, port) = answer.map_err(|error| self.failed(sentinel, error))?;
            Ok(Address { host: host.into(), port })
        };
        let mut answer = ask(&sentinels[0]);
        for sentinel in sentinels.iter().skip(1) {
            answer = answer.or_else(|_| ask(sentinel));
        }
        // Losing the Sentinels is no reason to lose the locks.
        let address = answer.or_else(|error: Error| known.ok_or(error))?;
        let mut view = locked(&self.view);
        view.primary = Some(address.clone());
        (view.asked, view.has_answered) = (Some(Instant::now()), true);
        Ok(address)
    }
}
