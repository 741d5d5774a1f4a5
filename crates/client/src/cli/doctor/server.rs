//! What one server says about itself.

use crate::cli::inspector::Inspector;
use crate::error::{ErrorKind, Result};
use crate::settings::Address;
use crate::text::inert;
use redis::{InfoDict, cmd};
use std::collections::BTreeMap;
use std::time::Instant;

/// What `DLOCK.DOCTOR` replies when it has no hazard.
const ALL_CLEAR: &str = "DLOCK found nothing unsafe in this server's settings.";
const NO_MODULE: &str = "The DLOCK module is not loaded, so this server can neither grant nor keep \
locks. Start it with `loadmodule libdlock.so`.";
/// The module's settings, and those of the server on which a guarantee depends.
const SETTINGS: [&str; 7] = [
    "dlock.*",
    "appendonly",
    "appendfsync",
    "cluster-node-timeout",
    "maxmemory-policy",
    "min-replicas-max-lag",
    "min-replicas-to-write",
];

pub struct Server {
    pub address: Address,
    info: InfoDict,
    pub hazards: Vec<String>,
    pub settings: BTreeMap<String, String>,
    pub clock: Option<Clock>,
}

/// A wall clock's reading, made at some moment between two of ours.
#[derive(Clone, Copy)]
pub struct Clock {
    pub micros: i64,
    pub asked: Instant,
    pub answered: Instant,
}

impl Server {
    pub fn meet(servers: &Inspector, address: Address) -> Result<Self> {
        let info = servers.ask(&address, cmd("INFO").arg(("server", "replication")))?;
        Ok(Self { address, info, hazards: Vec::new(), settings: BTreeMap::new(), clock: None })
    }

    /// Keeps what it learns, even if one of the questions is refused.
    pub fn examine(&mut self, servers: &Inspector) -> Result<()> {
        let hazards = self.ask_module(servers).map(|hazards| self.hazards = hazards);
        let settings = servers.ask(&self.address, cmd("CONFIG").arg("GET").arg(&SETTINGS[..]));
        let settings = settings.map(|settings| self.settings = settings);
        let asked = Instant::now();
        let clock =
            servers.ask(&self.address, &cmd("TIME")).map(|(seconds, micros): (i64, i64)| {
                let micros = seconds * 1_000_000 + micros;
                self.clock = Some(Clock { micros, asked, answered: Instant::now() });
            });
        hazards.and(settings).and(clock)
    }

    fn ask_module(&self, servers: &Inspector) -> Result<Vec<String>> {
        match servers.require_module(&self.address) {
            Err(error) if error.kind() == ErrorKind::NoModule => return Ok(vec![NO_MODULE.into()]),
            result => result?,
        }
        let lines: Vec<String> = servers.ask(&self.address, &cmd("DLOCK.DOCTOR"))?;
        Ok(lines.iter().filter(|line| *line != ALL_CLEAR).map(inert).collect())
    }

    /// The same under each of the server's addresses.
    pub fn id(&self) -> Option<String> {
        self.info.get("run_id")
    }

    pub fn primary(&self) -> Option<Address> {
        let host: String = self.info.get("master_host")?;
        Some(Address { host: host.into(), port: self.info.get("master_port")? })
    }

    pub fn replica_count(&self) -> u64 {
        self.info.get("connected_slaves").unwrap_or_default()
    }

    /// A tool that only reads the stream has no port, and is left out.
    pub fn replicas(&self) -> impl Iterator<Item = Address> {
        (0..self.replica_count()).filter_map(|index| {
            let line: String = self.info.get(&format!("slave{index}"))?;
            let value = |name| line.split(',').find_map(|pair| pair.strip_prefix(name));
            let port = value("port=")?.parse().ok().filter(|&port| port != 0)?;
            Some(Address { host: value("ip=")?.into(), port })
        })
    }

    /// 0 if holds are not confirmed, and `None` if the server did not say.
    pub fn confirm_replicas(&self) -> Option<u64> {
        self.settings.get("dlock.confirm-replicas")?.parse().ok()
    }
}
