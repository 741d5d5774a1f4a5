//! `dlock doctor`: what is unsafe in a deployment.

mod census;
mod checks;
mod server;

use super::args::Doctor;
use super::exit::{Exit, HAZARD, UNAVAILABLE};
use super::inspector::Inspector;
use super::output::{json_line, print, report, say};
use census::Census;
use checks::Hazard;
use serde_json::{Value, json};

pub fn doctor(args: &Doctor) -> Result<u8, Exit> {
    let inspectors = Inspector::all(&args.servers)?;
    let deployments = inspectors.iter().map(Census::take).collect::<Result<Vec<_>, _>>()?;
    let hazards = checks::hazards(&deployments);
    let failures: Vec<_> =
        deployments.iter().flat_map(|census| &census.failures).map(ToString::to_string).collect();
    let servers: Vec<_> = deployments.iter().flat_map(Census::roles).collect();
    failures.iter().for_each(say);
    let printed = print(if args.json {
        json_line(&to_json(&servers, &hazards, &failures))
    } else {
        to_text(&servers, &hazards, failures.is_empty())
    });
    // The verdict matters more than a reader that has gone away.
    match (printed.map_or_else(report, |()| 0), hazards.len()) {
        _ if !failures.is_empty() => Ok(UNAVAILABLE),
        (0, 1..) => Ok(HAZARD),
        (status, _) => Ok(status),
    }
}

fn to_json(servers: &[(String, &str)], hazards: &[Hazard], failures: &[String]) -> Value {
    let server = |(server, role): &(String, &str)| json!({ "server": server, "role": role });
    let hazard = |Hazard { server, text }: &Hazard| json!({ "server": server, "text": text });
    json!({
        "servers": servers.iter().map(server).collect::<Value>(),
        "hazards": hazards.iter().map(hazard).collect::<Value>(),
        "failures": failures,
    })
}

fn to_text(servers: &[(String, &str)], hazards: &[Hazard], is_complete: bool) -> String {
    let asked = servers.iter().map(|(server, role)| format!("Asked the {role} {server}.\n"));
    let found = hazards.iter().map(|Hazard { server, text }| format!("{server}: {text}\n"));
    let verdict = match hazards.len() {
        _ if !is_complete => "The check is not complete, since a server could not be asked.".into(),
        0 => "Found nothing unsafe.".into(),
        1 => "Found 1 hazard.".into(),
        count => format!("Found {count} hazards."),
    };
    asked.chain(found).chain([verdict + "\n"]).collect()
}
