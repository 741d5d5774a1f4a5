//! The way in: which servers to use.

use crate::error::Error;
use crate::lock::Lock;
use crate::runtime::Handle;
use crate::settings::Settings;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

/// How many of several independent servers must grant a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quorum {
    /// More than half (Redlock). The lock outlives the failure of the others.
    Majority,
    /// Every one (multi-lock).
    All,
}

/// The servers that keep locks. Clones share their connections and threads; use one for the whole program.
#[derive(Clone)]
pub struct Client {
    pub(crate) handle: Arc<Handle>,
}

impl Client {
    /// A client for one server, Sentinel service or Cluster. It connects on first use.
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::quorum([url], Quorum::All)
    }

    /// A client whose locks span independent servers, with a URL for each. With more than one
    /// there are no fencing tokens and no queue.
    pub fn quorum(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        quorum: Quorum,
    ) -> Result<Self, Error> {
        let mut servers = Vec::new();
        let mut seen = HashSet::new();
        for url in urls {
            let settings = Settings::parse(url.as_ref())?;
            let service = settings.sentinel.as_ref().map(|sentinel| sentinel.service.clone());
            if !seen.insert((settings.seeds[0].clone(), service)) {
                let message = format!("{} is given twice, but has one vote", settings.seeds[0]);
                return Err(Error::invalid(message));
            }
            servers.push(settings);
        }
        let needed = match quorum {
            _ if servers.is_empty() => return Err(Error::invalid("no URL is given")),
            Quorum::Majority => servers.len() / 2 + 1,
            Quorum::All => servers.len(),
        };
        Ok(Self { handle: Handle::new(servers.into(), needed) })
    }

    /// Describes an exclusive lock on `key` with a lease of 30 seconds. Nothing is sent yet.
    pub fn lock(&self, key: impl AsRef<[u8]>) -> Lock {
        self.lock_all([key])
    }

    /// Describes one lock on 1 to 1,000 keys, which is granted on all of them or on none. In a cluster
    /// the keys must share a slot.
    pub fn lock_all(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Lock {
        Lock::new(self.handle.clone(), keys.into_iter().map(|key| key.as_ref().into()).collect())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client")
            .field("servers", &self.handle.servers.len())
            .field("needed", &self.handle.needed)
            .finish_non_exhaustive()
    }
}
