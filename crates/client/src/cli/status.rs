//! `dlock status`: the locks that are held now.

use super::args::View;
use super::exit::{Exit, UNAVAILABLE};
use super::inspector::Inspector;
use super::output::{json_bytes, json_line, print, say};
use crate::error::{ErrorKind, Result};
use crate::net::{Fields, field};
use crate::settings::Address;
use crate::text::inert;
use redis::cmd;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use tabwriter::TabWriter;

/// How many holders and waiters to list for one lock. The counts are always complete.
const MAX_LISTED: u32 = 10_000;

struct Found {
    key: Vec<u8>,
    server: String,
    /// The reply to `DLOCK.INFO`.
    info: Fields,
}

pub fn status(args: &View) -> std::result::Result<(), Exit> {
    let mut locks = Vec::new();
    let mut failures = Vec::new();
    let mut asked = 0;
    for servers in &Inspector::all(&args.servers)? {
        let nodes = match servers.nodes() {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(error.into()),
            nodes => nodes.map_err(|error| failures.push(error)).unwrap_or_default(),
        };
        for node in nodes.iter().filter(|node| node.serves) {
            match locks_on(servers, &node.address, args.pattern.as_bytes()) {
                Ok(found) => {
                    locks.extend(found);
                    asked += 1;
                }
                Err(error) => failures.push(error),
            }
        }
    }
    failures.iter().for_each(say);
    locks.sort_by(|a, b| a.key.cmp(&b.key));
    if asked > 0 && args.json {
        print(json_line(&locks.iter().map(to_json).collect()))?;
    } else if asked > 0 {
        print(table(&locks, asked + failures.len() > 1))?;
    }
    if failures.is_empty() { Ok(()) } else { Err(Exit::quiet(UNAVAILABLE)) }
}

fn locks_on(servers: &Inspector, node: &Address, pattern: &[u8]) -> Result<Vec<Found>> {
    servers.require_module(node)?;
    let mut keys = BTreeSet::<Vec<u8>>::new();
    let mut cursor = Some(0_u64);
    while let Some(position) = cursor {
        let mut scan = cmd("SCAN");
        scan.arg(position).arg(("MATCH", pattern)).arg(("COUNT", 1_000)).arg(("TYPE", "dlock-key"));
        let (next, batch): (u64, Vec<Vec<u8>>) = servers.ask(node, &scan)?;
        keys.extend(batch);
        cursor = Some(next).filter(|&next| next != 0);
    }
    let describe = |key: Vec<u8>| {
        let mut info = cmd("DLOCK.INFO");
        info.arg(&key[..]).arg(("COUNT", MAX_LISTED));
        let reply: Result<Option<Fields>> = servers.call(&key, &info);
        match reply {
            // It has been overwritten since the scan.
            Err(error) if error.ends_hold() => None,
            reply => {
                Some(reply.transpose()?.map(|info| Found { key, server: node.to_string(), info }))
            }
        }
    };
    keys.into_iter().filter_map(describe).collect()
}

fn number(fields: &Fields, name: &str) -> u64 {
    field(fields, name).unwrap_or_default()
}

fn bytes(fields: &Fields, name: &str) -> Vec<u8> {
    field(fields, name).unwrap_or_default()
}

fn list(fields: &Fields, name: &str) -> Vec<Fields> {
    field(fields, name).unwrap_or_default()
}

fn to_json(lock: &Found) -> Value {
    let mut object = fields_to_json(&lock.info);
    object["key"] = json_bytes(&lock.key);
    object["server"] = json!(lock.server);
    object
}

fn fields_to_json(fields: &Fields) -> Value {
    let convert = |(name, value): (&String, &redis::Value)| {
        let value = match value {
            redis::Value::Int(number) => json!(number),
            redis::Value::Array(_) => list(fields, name).iter().map(fields_to_json).collect(),
            _ => json_bytes(&bytes(fields, name)),
        };
        (name.clone(), value)
    };
    fields.iter().map(convert).collect()
}

/// A row for each holder.
fn table(locks: &[Found], names_servers: bool) -> Vec<u8> {
    let mut table = TabWriter::new(Vec::new());
    let mut row = |cells: String, server: &str| {
        let line = if names_servers { format!("{cells}\t{server}\n") } else { cells + "\n" };
        table.write_all(line.as_bytes()).expect("writing to memory");
    };
    row("KEY\tMODE\tOWNER\tTOKEN\tDEPTH\tHELD\tLEFT\tWAITERS".into(), "SERVER");
    for Found { key, server, info } in locks {
        let (key, mode) = (inert(key), inert(bytes(info, "mode")));
        for holder in list(info, "holders") {
            let cells = [
                key.clone(),
                mode.clone(),
                inert(bytes(&holder, "owner")),
                number(&holder, "token").to_string(),
                number(&holder, "depth").to_string(),
                time(number(&holder, "held_ms")),
                time(number(&holder, "ttl_ms")),
                number(info, "waiter_count").to_string(),
            ];
            row(cells.join("\t"), server);
        }
    }
    table.into_inner().expect("writing to memory")
}

/// Whole seconds, from one second on.
fn time(millis: u64) -> String {
    let shown = if millis < 1_000 { millis } else { millis / 1_000 * 1_000 };
    humantime::format_duration(Duration::from_millis(shown)).to_string().replace(' ', "")
}
