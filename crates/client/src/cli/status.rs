//! `dlock status`: the locks that are held or waited for now.

use super::args::Status;
use super::exit::Exit;
use super::ffi::fits;
use super::inspector::{Answers, Inspector};
use super::output::{json_bytes, json_line, print, say};
use super::reply::{self, bytes, list, number, text};
use super::table::{Places, Table, name, time};
use crate::error::{ErrorKind, Result};
use crate::net::Fields;
use crate::settings::Address;
use redis::{InfoDict, cmd};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

/// How many holders and waiters to list for one lock. The counts are always complete.
const MAX_LISTED: u32 = 10_000;
const OLDEST_LISTED: usize = 10;

/// One primary's answer.
struct Server {
    name: String,
    /// The reply to `DLOCK.GRACE GET`, during a grace.
    grace: Option<Fields>,
    /// Databases and keys, with the replies to `DLOCK.INFO` and when they came.
    locks: Vec<(u64, Vec<u8>, Fields, Instant)>,
}

struct Found<'a> {
    database: u64,
    key: &'a [u8],
    info: &'a Fields,
    read_at: Instant,
    server: &'a Server,
}

pub fn status(args: &Status) -> std::result::Result<(), Exit> {
    let answers = Answers::gather(&args.view.servers, |servers, node| ask(servers, node, args))?;
    let mut locks = Vec::new();
    for server in &answers.found {
        locks.extend(server.locks.iter().map(|(database, key, info, read_at)| Found {
            database: *database,
            key,
            info,
            read_at: *read_at,
            server,
        }));
    }
    locks.sort_by_key(|lock| (lock.database, lock.key));
    let now = Instant::now();
    if args.waiting {
        locks.sort_by_cached_key(|lock| Reverse(longest(lock, "waiters", "waited_ms", now)));
    } else if args.oldest {
        locks.retain(|lock| number(lock.info, "holder_count") > 0);
        locks.sort_by_cached_key(|lock| Reverse(longest(lock, "holders", "held_ms", now)));
        locks.truncate(OLDEST_LISTED);
    }
    let mut graces = answers.found.iter().filter_map(grace_notice);
    if args.view.json {
        graces.for_each(say);
        print(json_line(&locks.iter().map(|lock| to_json(lock, args.waiting)).collect()))?;
    } else {
        let table = if args.waiting { queue_table } else { holder_table };
        let databases = locks.iter().any(|lock| lock.database > 0);
        print(
            table(&locks, Places { databases, servers: answers.has_several_servers() }).finish(),
        )?;
        graces.try_for_each(|notice| print(format!("\n{notice}\n")))?;
    }
    answers.require_all()
}

fn ask(servers: &Inspector, node: &Address, args: &Status) -> Result<Server> {
    let pattern = args.view.pattern.as_bytes();
    let mut keys = match args.waiting {
        true => contended(servers, node, pattern)?,
        // A lock with waiters and no holder has no key to be found.
        false => if_allowed(contended(servers, node, pattern))?,
    };
    if !args.waiting {
        databases(servers, node)?.into_iter().for_each(|it| _ = keys.entry(it).or_default());
    }
    let grace: Fields = if_allowed(servers.ask(node, cmd("DLOCK.GRACE").arg("GET")))?;
    let mut locks = Vec::new();
    for (database, mut keys) in keys {
        let selected = (servers.database.is_none() && database > 0)
            .then(|| servers.select(database.cast_signed()));
        let servers = selected.as_ref().unwrap_or(servers);
        if !args.waiting {
            keys.extend(scan(servers, node, pattern)?);
        }
        for key in keys {
            let info = describe(servers, node, &key)?;
            let info = info.filter(|info| !args.waiting || number(info, "waiter_count") > 0);
            locks.extend(info.map(|info| (database, key, info, Instant::now())));
        }
    }
    let grace = Some(grace).filter(|grace| number(grace, "left_ms") > 0);
    Ok(Server { name: node.to_string(), grace, locks })
}

/// The one that the URL names, or else those that have keys.
fn databases(servers: &Inspector, node: &Address) -> Result<Vec<u64>> {
    if let Some(database) = servers.database {
        return Ok(vec![database.cast_unsigned()]);
    }
    let info: Option<InfoDict> = if_allowed(servers.ask(node, cmd("INFO").arg("keyspace")))?;
    let names = info.iter().flat_map(|info| info.keys());
    Ok(names.filter_map(|name| name.strip_prefix("db")?.parse().ok()).chain([0]).collect())
}

fn describe(servers: &Inspector, node: &Address, key: &[u8]) -> Result<Option<Fields>> {
    match servers.call(node, key, cmd("DLOCK.INFO").arg(key).arg(("COUNT", MAX_LISTED))) {
        // It has been overwritten meanwhile.
        Err(error) if error.code() == Some("WRONGTYPE") => Ok(None),
        reply => reply,
    }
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

/// By database.
fn contended(
    servers: &Inspector,
    node: &Address,
    pattern: &[u8],
) -> Result<BTreeMap<u64, BTreeSet<Vec<u8>>>> {
    let all: Vec<Fields> = servers.ask(node, cmd("DLOCK.CONTENDED").arg(("COUNT", i32::MAX)))?;
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for (database, key) in all.iter().map(|lock| (number(lock, "db"), bytes(lock, "key"))) {
        if servers.covers(database) && fits(pattern, &key) {
            keys.entry(database).or_default().insert(key);
        }
    }
    Ok(keys)
}

/// Reading many locks takes long, so their ages are brought to one moment before they are compared.
fn longest(lock: &Found, parties: &str, time: &str, now: Instant) -> Option<Duration> {
    let millis = list(lock.info, parties).iter().map(|party| number(party, time)).max()?;
    Some(Duration::from_millis(millis) + (now - lock.read_at))
}

fn grace_notice(Server { name, grace, .. }: &Server) -> Option<String> {
    let grace = grace.as_ref()?;
    let (cause, left) = (text(grace, "cause"), time(number(grace, "left_ms")));
    Some(format!("{name} is in a {cause} grace, and grants nothing for another {left}"))
}

fn to_json(lock: &Found, with_grace: bool) -> Value {
    let mut object = reply::to_json(lock.info);
    object["key"] = json_bytes(lock.key);
    object["db"] = json!(lock.database);
    object["server"] = json!(lock.server.name);
    if with_grace {
        object["grace"] = json!(lock.server.grace.as_ref().map(reply::to_json));
    }
    object
}

/// A row for each holder, and one for a lock that has only waiters.
fn holder_table(locks: &[Found], places: Places) -> Table {
    let mut table = Table::new("KEY MODE OWNER TOKEN DEPTH HELD LEFT WAITERS", places);
    for Found { database, key, info, server, .. } in locks {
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
            table.row(cells, database, &server.name);
        }
    }
    table
}

/// A row for each holder, and then one for each waiter in the order of the queue.
fn queue_table(locks: &[Found], places: Places) -> Table {
    let mut table = Table::new("KEY STATE MODE OWNER WEIGHT FOR LEFT CLIENT", places);
    for Found { database, key, info, server, .. } in locks {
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
            table.row(cells, database, &server.name);
        };
        for holder in &list(info, "holders") {
            let state = match (number(holder, "depth"), number(holder, "revoked")) {
                (0, _) => "min-hold",
                (_, 0) => "holds",
                _ => "revoked",
            };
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
