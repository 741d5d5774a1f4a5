//! `dlock doctor`: what is unsafe in a deployment.

mod checks;
mod outlook;

use super::args::Doctor;
use super::census::Census;
use super::exit::{Exit, HAZARD, UNAVAILABLE};
use super::inspector::Inspector;
use super::output::{json_line, print, report, say};
use checks::Hazard;
use serde_json::{Value, json};
use std::thread::sleep;
use std::time::Duration;

/// A healthy replica that has just connected becomes a member well within this time.
const JOINING: Duration = Duration::from_secs(2);

pub fn doctor(args: &Doctor) -> Result<u8, Exit> {
    let inspectors = Inspector::all(&args.servers)?;
    let take_all = || inspectors.iter().map(Census::take).collect::<Result<Vec<_>, _>>();
    let mut deployments = take_all()?;
    if deployments.iter().flat_map(Census::servers).any(|it| it.replicas_joining() > 0) {
        sleep(JOINING);
        deployments = take_all()?;
    }
    let notes = inspectors.iter().zip(&deployments).flat_map(|it| outlook::notes(it.0, it.1));
    let notes = Vec::from_iter(notes);
    let hazards = checks::hazards(&deployments);
    let failures: Vec<_> =
        deployments.iter().flat_map(|census| &census.failures).map(ToString::to_string).collect();
    let servers: Vec<_> = deployments.iter().flat_map(Census::roles).collect();
    failures.iter().for_each(say);
    let printed = print(if args.json {
        json_line(&to_json(&servers, &notes, &hazards, &failures))
    } else {
        to_text(&servers, &notes, &hazards, failures.is_empty())
    });
    // The verdict matters more than a reader that has gone away.
    match (printed.map_or_else(report, |()| 0), hazards.len()) {
        _ if !failures.is_empty() => Ok(UNAVAILABLE),
        (0, 1..) => Ok(HAZARD),
        (status, _) => Ok(status),
    }
}

fn to_json(
    servers: &[(String, &str)],
    notes: &[String],
    hazards: &[Hazard],
    failures: &[String],
) -> Value {
    let server = |(server, role): &(String, &str)| json!({ "server": server, "role": role });
    let hazard = |Hazard { server, text }: &Hazard| json!({ "server": server, "text": text });
    json!({
        "servers": servers.iter().map(server).collect::<Value>(),
        "hazards": hazards.iter().map(hazard).collect::<Value>(),
        "notes": notes,
        "failures": failures,
    })
}

fn to_text(
    servers: &[(String, &str)],
    notes: &[String],
    hazards: &[Hazard],
    is_complete: bool,
) -> String {
    let asked = servers.iter().map(|(server, role)| format!("Asked the {role} {server}.\n"));
    let found = hazards.iter().map(|Hazard { server, text }| format!("{server}: {text}\n"));
    let verdict = match hazards.len() {
        _ if !is_complete => "The check is not complete, since a server could not be asked.".into(),
        0 => "Found nothing unsafe.".into(),
        1 => "Found 1 hazard.".into(),
        count => format!("Found {count} hazards."),
    };
    asked
        .chain(notes.iter().map(|note| format!("{note}\n")))
        .chain(found)
        .chain([verdict + "\n"])
        .collect()
}
