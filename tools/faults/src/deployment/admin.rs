//! An operator's commands. Sentinel closes every connection to a server that it reconfigures, so
//! each command gets a new one and may go unanswered.

use crate::patience::wait_for;
use dlock_harness::{Conn, Reply, Server};

pub fn ask(server: &Server, line: &str) -> Option<Reply> {
    Conn::open(server.port()).and_then(|mut conn| conn.try_call(line)).ok()
}

/// Repeats the command until the server accepts it.
pub fn order(server: &Server, line: &str) -> Reply {
    wait_for(line, || ask(server, line).filter(|reply| reply.code().is_none()))
}

pub fn info_int(server: &Server, field: &str) -> Option<u64> {
    let text = order(server, "INFO replication dlock").text();
    text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.parse().ok())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    /// In sync with the server on this port.
    ReplicaOf(u16),
    /// Down, or a replica without a link.
    Adrift,
}

pub fn role(server: &Server) -> Role {
    let Some(Reply::Array(role)) = ask(server, "ROLE") else { return Role::Adrift };
    match &role[..] {
        [name, ..] if *name == "master" => Role::Primary,
        [_, _, port, link, _] if *link == "connected" => Role::ReplicaOf(port.int() as u16),
        _ => Role::Adrift,
    }
}
