//! What one server says about itself.

use super::inspector::Inspector;
use crate::error::{ErrorKind, Result};
use crate::settings::Address;
use crate::text::inert;
use redis::{FromRedisValue, InfoDict, cmd};
use std::collections::BTreeMap;

/// What `DLOCK.DOCTOR` replies when it has no hazard.
const ALL_CLEAR: &str = "DLOCK found nothing unsafe in this server's settings.";
const NO_MODULE: &str = "The DLOCK module is not loaded, so this server can neither grant nor keep \
locks. Start it with `loadmodule libdlock.so`.";

/// `dlock failover` adds this to the priority of the replicas that Sentinel is to pass over. So
/// their own values need no other record.
pub const PASSED_OVER: u64 = 1_000_000_000;

pub struct Server {
    pub address: Address,
    info: InfoDict,
    /// 0.3.0 is 300. `None` if it lacks the module.
    pub module_version: Option<u64>,
    pub hazards: Vec<String>,
    /// The rules of each ACL user, if they may be read. They have hashes of passwords.
    pub users: Option<BTreeMap<String, String>>,
}

impl Server {
    pub fn meet(servers: &Inspector, address: Address) -> Result<Self> {
        let sections = ("server", "replication", "modules", "dlock");
        let text: String = servers.ask(&address, cmd("INFO").arg(sections))?;
        let module = text.lines().find_map(|line| line.strip_prefix("module:name=dlock,ver="));
        let module_version = module.and_then(|rest| rest.split(',').next()?.parse().ok());
        let info = InfoDict::new(&text);
        Ok(Self { address, info, module_version, hazards: Vec::new(), users: None })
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
        let users: Option<Vec<String>> = servers.ask(&self.address, cmd("ACL").arg("LIST")).ok();
        let parse = |line: &String| {
            let (name, rules) = line.strip_prefix("user ")?.split_once(' ')?;
            // A user gains this word when it is read from a file, and no right with it.
            let rules = Vec::from_iter(rules.split(' ').filter(|&it| it != "sanitize-payload"));
            Some((name.into(), rules.join(" ")))
        };
        self.users = users.map(|lines| lines.iter().filter_map(parse).collect());
        Ok(())
    }

    /// A field of `INFO`.
    pub fn get<T: FromRedisValue>(&self, field: &str) -> Option<T> {
        self.info.get(field)
    }

    pub fn has(&self, field: &str, value: &str) -> bool {
        self.get::<String>(field).is_some_and(|found| found == value)
    }

    /// The same under each of the server's addresses.
    pub fn id(&self) -> Option<String> {
        self.get("run_id")
    }

    /// Such as `Valkey 9.1.0`.
    pub fn version(&self) -> String {
        let version = |field| self.get::<String>(field).map(inert);
        let redis = || format!("Redis {}", version("redis_version").unwrap_or_default());
        version("valkey_version").map_or_else(redis, |it| format!("Valkey {it}"))
    }

    pub fn primary(&self) -> Option<Address> {
        let host: String = self.get("master_host")?;
        Some(Address { host: host.into(), port: self.get("master_port")? })
    }

    /// A primary does not say.
    pub fn priority(&self) -> Option<u64> {
        self.get("slave_priority")
    }

    /// A tool that only reads the stream has no port, and is left out.
    pub fn replicas(&self) -> impl Iterator<Item = Address> {
        (0..self.get::<u64>("connected_slaves").unwrap_or_default()).filter_map(|index| {
            let line: String = self.get(&format!("slave{index}"))?;
            let value = |name| line.split(',').find_map(|pair| pair.strip_prefix(name));
            let port = value("port=")?.parse().ok().filter(|&port| port != 0)?;
            Some(Address { host: value("ip=")?.into(), port })
        })
    }

    /// How many of its replicas are not members. A module before 0.3.0 has no members.
    pub fn replicas_joining(&self) -> usize {
        let members = self.get("dlock_members").filter(|_| self.primary().is_none());
        members.map_or(0, |members| self.replicas().count().saturating_sub(members))
    }

    /// The users that would lose or gain rights if `replica` took over. Two versions of the server
    /// spell the same rules differently, so only the names count between them.
    pub fn users_that_differ(&self, replica: &Self) -> Vec<String> {
        let Some((ours, theirs)) = self.users.as_ref().zip(replica.users.as_ref()) else {
            return Vec::new();
        };
        let are_comparable = self.version() == replica.version();
        let differs = |(name, rules): &(&String, &String)| {
            theirs.get(*name).is_none_or(|other| are_comparable && other != *rules)
        };
        ours.iter().filter(differs).map(|(name, _)| inert(name)).collect()
    }
}
