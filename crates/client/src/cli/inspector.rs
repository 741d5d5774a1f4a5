//! The questions that the subcommands other than `run` put to one server, Sentinel service or Cluster.

use super::args::Servers;
use super::exit::{Exit, UNAVAILABLE};
use super::output::say;
use crate::client::Quorum;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Deployment, Node};
use crate::settings::{Address, Settings};
use redis::cluster_routing::Slot;
use redis::{Cmd, Connection, FromRedisValue, cmd};
use std::time::Instant;

pub struct Inspector {
    deployment: Deployment,
    settings: Settings,
    /// `None` if the URL names none.
    pub database: Option<i64>,
    /// The addresses in the URL.
    pub seeds: Vec<Address>,
}

/// What the primaries have answered.
pub struct Answers<T> {
    pub found: Vec<T>,
    failures: usize,
}

impl<T> Answers<T> {
    /// Asks each primary, and reports those that fail. It is an error if none has answered.
    pub fn gather(
        servers: &Servers,
        ask: impl Fn(&Inspector, &Address) -> Result<T>,
    ) -> std::result::Result<Self, Exit> {
        let mut results = Vec::new();
        for inspector in &Inspector::all(servers)? {
            let ask = |node: Address| {
                inspector.require_module(&node).and_then(|()| ask(inspector, &node))
            };
            match inspector.nodes() {
                Ok(nodes) => {
                    let primaries = nodes.into_iter().filter(|node| node.serves);
                    results.extend(primaries.map(|node| node.address.and_then(ask)));
                }
                Err(error) if error.kind() == ErrorKind::Invalid => return Err(error.into()),
                Err(error) => results.push(Err(error)),
            }
        }
        let asked = results.len();
        let found: Vec<_> = results.into_iter().flat_map(|result| result.map_err(say)).collect();
        if found.is_empty() {
            return Err(Exit::quiet(UNAVAILABLE));
        }
        Ok(Self { failures: asked - found.len(), found })
    }

    pub fn has_several_servers(&self) -> bool {
        self.found.len() + self.failures > 1
    }

    pub fn require_all(&self) -> std::result::Result<(), Exit> {
        if self.failures == 0 { Ok(()) } else { Err(Exit::quiet(UNAVAILABLE)) }
    }
}

impl Inspector {
    pub fn all(servers: &Servers) -> Result<Vec<Self>> {
        let settings = servers.urls().map(|url| Ok((Settings::parse(url)?, names_database(url))));
        let new = |(settings, is_named): (Settings, bool)| {
            Self::new(Some(settings.login.redis_settings().db()).filter(|_| is_named), settings)
        };
        // It also checks the URLs against each other.
        servers.client(Quorum::All)?;
        settings.map(|settings| settings.map(new)).collect()
    }

    fn new(database: Option<i64>, settings: Settings) -> Self {
        let (deployment, seeds) = (Deployment::new(&settings), settings.seeds.clone());
        Self { deployment, settings, database, seeds }
    }

    /// The same servers, in one database.
    pub fn select(&self, database: i64) -> Self {
        let login = self.settings.login.clone();
        let selected = login.redis_settings().clone().set_db(database);
        let login = login.set_redis_settings(selected);
        Self::new(Some(database), Settings { login, ..self.settings.clone() })
    }

    pub fn covers(&self, database: u64) -> bool {
        self.database.is_none_or(|own| own == database.cast_signed())
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.deployment.retry(|deadline| self.deployment.topology.nodes(deadline))
    }

    /// Sends a command with no key to one of [`Self::nodes`].
    pub fn ask<T: FromRedisValue>(&self, node: &Address, command: &Cmd) -> Result<T> {
        let topology = &self.deployment.topology;
        let reply = topology.pool.query(node, command, Instant::now() + topology.timeout);
        reply.map_err(|error| topology.failed(node, error))
    }

    /// The same for one that is safe to repeat, on a server that may close connections.
    pub fn insist<T: FromRedisValue>(&self, node: &Address, command: &Cmd) -> Result<T> {
        self.deployment.retry(|_| self.ask(node, command))
    }

    pub fn has_sentinels(&self) -> bool {
        self.deployment.topology.sentinel().is_some()
    }

    /// Sends `SENTINEL topic service`.
    pub fn ask_sentinel<T: FromRedisValue>(&self, sentinel: &Address, topic: &str) -> Result<T> {
        let topology = &self.deployment.topology;
        let (service, pool) = topology.sentinel().expect("the URL names a service");
        let deadline = Instant::now() + topology.timeout;
        pool.query(sentinel, cmd("SENTINEL").arg(topic).arg(service), deadline)
    }

    /// Sends a command that is safe to repeat to the node on which `key` was seen, or to the one
    /// that has it by now.
    pub fn call<T: FromRedisValue>(&self, node: &Address, key: &[u8], command: &Cmd) -> Result<T> {
        // A redirection may not name a host, so it must not be the only way there.
        self.deployment.topology.learn_owner(Slot::for_key(key), node.clone());
        let reply = self.deployment.call(key, command)?;
        T::from_redis_value(reply).map_err(|error| Error::from_redis("the server", &error.into()))
    }

    pub fn connect(&self, node: &Address) -> Result<Connection> {
        let topology = &self.deployment.topology;
        topology.pool.connect(node, Instant::now() + topology.timeout)
    }

    /// Without this, a server that lacks the module would just seem to have no locks.
    pub fn require_module(&self, node: &Address) -> Result<()> {
        // With no key, it is refused before any ACL or slot is looked at.
        match self.ask::<()>(node, &cmd("DLOCK.INFO")) {
            Err(error) if !error.says("ERR", "wrong number of arguments") => Err(error),
            _ => Ok(()),
        }
    }
}

fn names_database(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| match url.scheme().contains("unix") {
        true => url.query_pairs().any(|(name, _)| name == "db"),
        false => !url.path().trim_matches('/').is_empty(),
    })
}
