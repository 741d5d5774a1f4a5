//! What one server says about itself.

use crate::cli::inspector::Inspector;
use crate::error::{ErrorKind, Result};
use crate::settings::Address;
use crate::text::inert;
use redis::{InfoDict, cmd};

/// What `DLOCK.DOCTOR` replies when it has no hazard.
const ALL_CLEAR: &str = "DLOCK found nothing unsafe in this server's settings.";
const NO_MODULE: &str = "The DLOCK module is not loaded, so this server can neither grant nor keep \
locks. Start it with `loadmodule libdlock.so`.";

pub struct Server {
    pub address: Address,
    info: InfoDict,
    pub hazards: Vec<String>,
}

impl Server {
    pub fn meet(servers: &Inspector, address: Address) -> Result<Self> {
        let info = servers.ask(&address, cmd("INFO").arg(("server", "replication")))?;
        Ok(Self { address, info, hazards: Vec::new() })
    }

    pub fn examine(&mut self, servers: &Inspector) -> Result<()> {
        self.hazards = match servers.require_module(&self.address) {
            Err(error) if error.kind() == ErrorKind::NoModule => vec![NO_MODULE.into()],
            Err(error) => return Err(error),
            Ok(()) => {
                let lines: Vec<String> = servers.ask(&self.address, &cmd("DLOCK.DOCTOR"))?;
                lines.iter().filter(|line| *line != ALL_CLEAR).map(inert).collect()
            }
        };
        Ok(())
    }

    /// The same under each of the server's addresses.
    pub fn id(&self) -> Option<String> {
        self.info.get("run_id")
    }

    pub fn primary(&self) -> Option<Address> {
        let host: String = self.info.get("master_host")?;
        Some(Address { host: host.into(), port: self.info.get("master_port")? })
    }

    /// A tool that only reads the stream has no port, and is left out.
    pub fn replicas(&self) -> impl Iterator<Item = Address> {
        (0..self.info.get::<u64>("connected_slaves").unwrap_or_default()).filter_map(|index| {
            let line: String = self.info.get(&format!("slave{index}"))?;
            let value = |name| line.split(',').find_map(|pair| pair.strip_prefix(name));
            let port = value("port=")?.parse().ok().filter(|&port| port != 0)?;
            Some(Address { host: value("ip=")?.into(), port })
        })
    }
}
