//! The questions that `status` and `watch` put to one server, Sentinel service or Cluster.

use super::args::Servers;
use crate::client::Quorum;
use crate::error::{Error, Result};
use crate::machine::Backoff;
use crate::net::{Deployment, Node};
use crate::settings::{Address, Settings};
use redis::cluster_routing::Slot;
use redis::{Cmd, Connection, FromRedisValue, cmd};
use std::thread;
use std::time::Instant;

pub struct Inspector {
    deployment: Deployment,
    pub database: i64,
}

impl Inspector {
    pub fn all(servers: &Servers) -> Result<Vec<Self>> {
        let new = |settings: &Settings| Self {
            deployment: Deployment::new(settings),
            database: settings.login.redis_settings().db(),
        };
        Ok(servers.client(Quorum::All)?.handle.servers.iter().map(new).collect())
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.retry(|deadline| self.deployment.topology.nodes(deadline))
    }

    /// Sends a command with no key to one of [`Self::nodes`].
    pub fn ask<T: FromRedisValue>(&self, node: &Address, command: &Cmd) -> Result<T> {
        let topology = &self.deployment.topology;
        let reply = topology.pool.query(node, command, Instant::now() + topology.timeout);
        reply.map_err(|error| topology.failed(node, error))
    }

    /// Sends a command that is safe to repeat to whichever node has `key`.
    pub fn call<T: FromRedisValue>(&self, key: &[u8], command: &Cmd) -> Result<T> {
        let (slot, command) = (Slot::for_key(key), command.get_packed_command());
        let reply = self.retry(|deadline| self.deployment.send((slot, &command), deadline))?;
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

    /// Repeats `attempt`, which is given its own deadline, while it fails in a way that may pass.
    fn retry<T>(&self, attempt: impl Fn(Instant) -> Result<T>) -> Result<T> {
        let timeout = self.deployment.topology.timeout;
        let (deadline, mut backoff) = (Instant::now() + timeout, Backoff::default());
        loop {
            let error = match attempt(deadline.min(Instant::now() + timeout / 2)) {
                Err(error) if error.is_transient() => error,
                result => return result,
            };
            let pause = backoff.next(&mut fastrand::Rng::new());
            if error.is_hopeless_after(backoff.count) || Instant::now() + pause * 2 >= deadline {
                return Err(error);
            }
            thread::sleep(pause);
        }
    }
}
