//! `dlock log`: the latest incidents of every primary.

use super::args::Log;
use super::exit::Exit;
use super::ffi::fits;
use super::glob::may_fit;
use super::inspector::{Answers, Inspector};
use super::output::{json_line, print};
use super::reply::{self, bytes, number, text};
use super::table::{Places, Table, name, time};
use crate::error::Result;
use crate::net::Fields;
use crate::settings::Address;
use redis::cmd;
use serde_json::json;
use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, UNIX_EPOCH};

struct Incident {
    server: String,
    fields: Fields,
}

pub fn log(args: &Log) -> std::result::Result<(), Exit> {
    let answers = Answers::gather(&args.view.servers, |servers, node| ask(servers, node, args))?;
    let mut incidents: Vec<_> = answers.found.iter().flatten().collect();
    incidents.sort_by_key(|incident| Reverse(number(&incident.fields, "time")));
    incidents.truncate(args.count);
    if args.view.json {
        let to_json = |Incident { server, fields }: &Incident| {
            let mut object = reply::to_json(fields);
            object["server"] = json!(server);
            object
        };
        print(json_line(&incidents.into_iter().map(to_json).collect()))?;
    } else {
        let databases = incidents.iter().any(|incident| number(&incident.fields, "db") > 0);
        let places = Places { databases, servers: answers.has_several_servers() };
        print(table(&incidents, places).finish())?;
    }
    answers.require_all()
}

fn ask(servers: &Inspector, node: &Address, args: &Log) -> Result<Vec<Incident>> {
    let all: Vec<Fields> = servers.ask(node, cmd("DLOCK.LOG").arg(("GET", -1)))?;
    let is_wanted = |fields: &Fields| {
        let kind = text(fields, "kind");
        let is_on_a_wanted_key = servers.covers(number(fields, "db"))
            && fits_logged(args.view.pattern.as_bytes(), &bytes(fields, "key"));
        // A grace concerns every key.
        (is_on_a_wanted_key || kind == "grace")
            && (args.kinds.is_empty() || args.kinds.contains(&kind))
    };
    let wanted = all.into_iter().filter(is_wanted);
    Ok(wanted.map(|fields| Incident { server: node.to_string(), fields }).collect())
}

/// The log has only the start of a long key, and then `... (N more bytes)`.
fn fits_logged(pattern: &[u8], logged: &[u8]) -> bool {
    const KEPT_BYTES: usize = 128;
    let may_fit_cut = || {
        let (start, note) = logged.split_at_checked(KEPT_BYTES)?;
        let note = str::from_utf8(note).ok()?;
        let missing: usize = note.strip_prefix("... (")?.split(' ').next()?.parse().ok()?;
        Some(may_fit(pattern, start, KEPT_BYTES.saturating_add(missing)))
    };
    fits(pattern, logged) || may_fit_cut() == Some(true)
}

fn table(incidents: &[&Incident], places: Places) -> Table {
    let mut table = Table::new("TIME KIND KEY OWNER FOR DETAIL", places);
    for Incident { server, fields } in incidents {
        let moment = UNIX_EPOCH + Duration::from_millis(number(fields, "time"));
        let cells = [
            humantime::format_rfc3339_millis(moment).to_string(),
            text(fields, "kind"),
            name(&bytes(fields, "key")),
            name(&bytes(fields, "owner")),
            time(number(fields, "ms")),
            text(fields, "detail"),
        ];
        table.row(cells, number(fields, "db"), server);
    }
    table
}
