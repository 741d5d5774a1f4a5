//! An operator's commands. Sentinel closes every connection to a server that it reconfigures, so
//! each command gets a new one and may go unanswered.

use dlock_harness::{Conn, Reply, Server, wait_for};

pub fn ask(server: &Server, line: &str) -> Option<Reply> {
    ask_port(server.port(), line)
}

pub fn ask_port(port: u16, line: &str) -> Option<Reply> {
    // A pair of quotes stands for an empty argument.
    let args = line.split_whitespace().map(|word| word.trim_matches('"'));
    let mut conn = Conn::open(port).ok()?;
    conn.try_send_args(args).and_then(|()| conn.try_recv()).ok()
}

/// Repeats the command until the server accepts it.
#[track_caller]
pub fn order(server: &Server, line: &str) -> Reply {
    wait_for(line, || ask(server, line).filter(|reply| reply.code().is_none()))
}

pub fn info_int(server: &Server, field: &str) -> u64 {
    let text = order(server, "INFO").text();
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("INFO has no {field}"))
}

/// How much of the replication stream it has.
pub fn offset(server: &Server) -> u64 {
    info_int(server, "master_repl_offset")
}

#[derive(Clone, Copy, PartialEq, Eq)]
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
