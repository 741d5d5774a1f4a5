//! A network namespace for one group, and a firewall in it that cuts hosts off from each other.
//!
//! Everything listens on 127.0.0.1. A host is the ports that it listens on and the loopback address
//! that it dials out from. Whoever dials from 127.0.0.1 reaches every host at all times.

use dlock_harness::Server;
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::process::Command;
use std::{io, thread};

/// Clients that are cut off together with a primary.
pub const NEAR_CLIENTS: Ipv4Addr = Ipv4Addr::new(127, 2, 0, 1);
/// Clients that stay with the majority.
pub const FAR_CLIENTS: Ipv4Addr = Ipv4Addr::new(127, 2, 0, 2);

/// The hosts on one side of a cut.
pub struct Side {
    sources: Vec<String>,
    ports: Vec<String>,
}

impl Side {
    pub fn new<'a>(
        clients: Option<Ipv4Addr>,
        servers: impl IntoIterator<Item = &'a Server>,
    ) -> Self {
        let sources = clients.iter().map(Ipv4Addr::to_string).collect();
        let mut side = Self { sources, ports: Vec::new() };
        for server in servers {
            side.sources.push(server.source().to_string());
            side.ports.extend([server.port(), server.bus_port()].map(|port| port.to_string()));
        }
        side
    }
}

/// A namespace belongs to a thread and to what that thread starts. This cannot leave its thread,
/// so it can never change the machine's own firewall.
pub struct Network(PhantomData<*const ()>);

impl Network {
    /// Why this machine cannot make partitions, if it cannot.
    pub fn obstacle() -> Option<io::Error> {
        thread::spawn(|| Self::enter().err()).join().expect("trying a namespace")
    }

    /// Moves the calling thread into a new namespace for good.
    pub(crate) fn enter() -> io::Result<Self> {
        unshare()?;
        run("ip", &["link", "set", "lo", "up"])?;
        // Dropped on arrival, since a sender is told of what it drops itself.
        let chain = "add chain ip faults cuts { type filter hook input priority 0; }";
        run("nft", &[&format!("add table ip faults; {chain}")])?;
        Ok(Self(PhantomData))
    }

    /// Drops every packet that goes from the first side of a pair to the second.
    pub(crate) fn cut(&self, directions: &[(&Side, &Side)]) {
        let set = |members: &[String]| format!("{{ {} }}", members.join(", "));
        let rules = directions.iter().flat_map(|(from, to)| {
            [
                format!("ip saddr {} tcp dport {}", set(&from.sources), set(&to.ports)),
                format!("tcp sport {} ip daddr {}", set(&from.ports), set(&to.sources)),
            ]
        });
        let script: String =
            rules.map(|rule| format!("add rule ip faults cuts {rule} drop\n")).collect();
        run("nft", &[&script]).expect("cutting the network");
    }

    pub(crate) fn heal(&self) {
        run("nft", &["flush chain ip faults cuts"]).expect("healing the network");
    }
}

#[cfg(target_os = "linux")]
fn unshare() -> io::Result<()> {
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET)
        .map_err(|error| io::Error::other(format!("a network namespace needs root ({error})")))
}

#[cfg(not(target_os = "linux"))]
fn unshare() -> io::Result<()> {
    Err(io::Error::other("only Linux has network namespaces"))
}

fn run(program: &str, args: &[&str]) -> io::Result<()> {
    let failure = |cause: &str| io::Error::other(format!("{program}: {}", cause.trim()));
    let output = Command::new(program).args(args).output();
    let output = output.map_err(|error| failure(&error.to_string()))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(failure(&String::from_utf8_lossy(&output.stderr))),
    }
}
