//! `dlock status`: the locks that are held or waited for now.

use super::args::Status;
use super::exit::Exit;
use super::ffi::fits;
use super::inspector::{Answers, Inspector};
use super::output::{json_bytes, json_line, print, say};
use super::reply::{self, bytes, list, number, text};
use super::table::{Table, name, time};
use crate::error::{ErrorKind, Result};
use crate::net::Fields;
use crate::settings::Address;
use redis::cmd;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

/// How many holders and waiters to list for one lock. The counts are always complete.
const MAX_LISTED: u32 = 10_000;

/// One primary's answer.
struct Server {
    name: String,
    /// The reply to `DLOCK.GRACE GET`, during a grace.
    grace: Option<Fields>,
    /// Keys, with the replies to `DLOCK.INFO`.
    locks: Vec<(Vec<u8>, Fields)>,
}

struct Found<'a> {
    key: &'a [u8],
    info: &'a Fields,
    server: &'a Server,
}

pub fn status(args: &Status) -> std::result::Result<(), Exit> {
    let answers = Answers::gather(&args.view.servers, |servers, node| ask(servers, node, args))?;
    let mut locks = Vec::new();
    for server in &answers.found {
        locks.extend(server.locks.iter().map(|(key, info)| Found { key, info, server }));
    }
    locks.sort_by_key(|lock| lock.key);
    if args.waiting {
        locks.sort_by_cached_key(|lock| Reverse(longest_wait(lock.info)));
    }
    let mut graces = answers.found.iter().filter_map(grace_notice);
    if args.view.json {
        graces.for_each(say);
        print(json_line(&locks.iter().map(|lock| to_json(lock, args.waiting)).collect()))?;
    } else {
        let table = if args.waiting { queue_table } else { holder_table };
        print(table(&locks, answers.has_several_servers()).finish())?;
        graces.try_for_each(|notice| print(format!("\n{notice}\n")))?;
    }
    answers.require_all()
}

fn ask(servers: &Inspector, node: &Address, args: &Status) -> Result<Server> {
    let pattern = args.view.pattern.as_bytes();
    let mut keys;
    if args.waiting {
        keys = contended(servers, node, pattern)?;
    } else {
        keys = scan(servers, node, pattern)?;
        // A lock with waiters and no holder has no key to be found.
        keys.extend(if_allowed(contended(servers, node, pattern))?);
    }
    let grace: Fields = if_allowed(servers.ask(node, cmd("DLOCK.GRACE").arg("GET")))?;
    let mut locks = Vec::new();
    for key in keys {
        let mut info = cmd("DLOCK.INFO");
        info.arg(&key[..]).arg(("COUNT", MAX_LISTED));
        let info: Option<Fields> = match servers.call(node, &key, &info) {
            // It has been overwritten meanwhile.
            Err(error) if error.ends_hold() => None,
            reply => reply?,
        };
        let info = info.filter(|info| !args.waiting || number(info, "waiter_count") > 0);
        locks.extend(info.map(|info| (key, info)));
    }
    let grace = Some(grace).filter(|grace| number(grace, "left_ms") > 0);
    Ok(Server { name: node.to_string(), grace, locks })
}

/// The list of holders does not need an operator's rights.
fn if_allowed<T: Default>(reply: Result<T>) -> Result<T> {
    reply.or_else(|error| match error.kind() {
        ErrorKind::Denied => Ok(T::default()),
        _ => Err(error),
    })
}

fn scan(servers: &Inspector, node: &Address, pattern: &[u8]) -> Result<BTreeSet<Vec<u8>>> {
    let mut keys = BTreeSet::new();
    let mut cursor = Some(0_u64);
    while let Some(position) = cursor {
        let mut scan = cmd("SCAN");
        scan.arg(position).arg(("MATCH", pattern)).arg(("COUNT", 1_000)).arg(("TYPE", "dlock-key"));
        let (next, batch): (u64, Vec<Vec<u8>>) = servers.ask(node, &scan)?;
        keys.extend(batch);
        cursor = Some(next).filter(|&next| next != 0);
    }
    Ok(keys)
}

fn contended(servers: &Inspector, node: &Address, pattern: &[u8]) -> Result<BTreeSet<Vec<u8>>> {
    let all: Vec<Fields> = servers.ask(node, cmd("DLOCK.CONTENDED").arg(("COUNT", i32::MAX)))?;
    let here = all.iter().filter(|lock| number(lock, "db") as i64 == servers.database);
    Ok(here.map(|lock| bytes(lock, "key")).filter(|key| fits(pattern, key)).collect())
}

fn longest_wait(info: &Fields) -> Option<u64> {
    list(info, "waiters").iter().map(|waiter| number(waiter, "waited_ms")).max()
}

fn grace_notice(Server { name, grace, .. }: &Server) -> Option<String> {
    let grace = grace.as_ref()?;
    let (cause, left) = (text(grace, "cause"), time(number(grace, "left_ms")));
    Some(format!("{name} is in a {cause} grace, and grants nothing for another {left}"))
}

fn to_json(lock: &Found, with_grace: bool) -> Value {
    let mut object = reply::to_json(lock.info);
    object["key"] = json_bytes(lock.key);
    object["server"] = json!(lock.server.name);
    if with_grace {
        object["grace"] = json!(lock.server.grace.as_ref().map(reply::to_json));
    }
    object
}

/// A row for each holder, and one for a lock that has only waiters.
fn holder_table(locks: &[Found], names_servers: bool) -> Table {
    let mut table = Table::new("KEY MODE OWNER TOKEN DEPTH HELD LEFT WAITERS", names_servers);
    for Found { key, info, server } in locks {
        let mut holders = list(info, "holders");
        if holders.is_empty() {
            holders.push(Fields::new());
        }
        for holder in &holders {
            let cells = [
                name(key),
                text(info, "mode"),
                name(&bytes(holder, "owner")),
                text(holder, "token"),
                text(holder, "depth"),
                time_in(holder, "held_ms"),
                time_in(holder, "ttl_ms"),
                text(info, "waiter_count"),
            ];
            table.row(cells, &server.name);
        }
    }
    table
}

/// A row for each holder, and then one for each waiter in the order of the queue.
fn queue_table(locks: &[Found], names_servers: bool) -> Table {
    let mut table = Table::new("KEY STATE MODE OWNER WEIGHT FOR LEFT CLIENT", names_servers);
    for Found { key, info, server } in locks {
        let mut row = |state: &str, mode: String, party: &Fields, age: &str| {
            let cells = [
                name(key),
                state.into(),
                mode,
                name(&bytes(party, "owner")),
                text(party, "weight"),
                time_in(party, age),
                time_in(party, "ttl_ms"),
                text(party, "client_id"),
            ];
            table.row(cells, &server.name);
        };
        for holder in &list(info, "holders") {
            let state = if number(holder, "depth") == 0 { "min-hold" } else { "holds" };
            row(state, text(info, "mode"), holder, "held_ms");
        }
        for waiter in &list(info, "waiters") {
            row("waits", text(waiter, "mode"), waiter, "waited_ms");
        }
    }
    table
}

fn time_in(fields: &Fields, name: &str) -> String {
    if fields.contains_key(name) { time(number(fields, name)) } else { String::new() }
}
