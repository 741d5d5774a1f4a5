//! The pauses of many runs as Markdown tables, one for each topology.

use crate::probe::Pause;
use crate::{Fault, Report, Subject, Topology};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

#[derive(Default)]
struct Row {
    dlock: Vec<Pause>,
    set_nx: Vec<Pause>,
}

#[derive(Default)]
pub struct PauseTable(BTreeMap<Topology, BTreeMap<Fault, Row>>);

impl PauseTable {
    pub fn add(&mut self, report: &Report) {
        for &(fault, pause) in &report.pauses {
            let row = self.0.entry(report.plan.topology).or_default().entry(fault).or_default();
            match report.plan.subject {
                Subject::Dlock => row.dlock.push(pause),
                _ => row.set_nx.push(pause),
            }
        }
    }
}

impl fmt::Display for PauseTable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (topology, rows) in &self.0 {
            writeln!(out, "\nSeconds without a grant on {topology:?}, as median / longest:\n")?;
            writeln!(
                out,
                "| fault | times | pause | after promotion | `SET NX`: times | pause | after promotion |"
            )?;
            writeln!(out, "| --- | --: | --: | --: | --: | --: | --: |")?;
            for (fault, Row { dlock, set_nx }) in rows {
                writeln!(out, "| `{fault}` | {} | {} |", cells(dlock), cells(set_nx))?;
            }
        }
        Ok(())
    }
}

fn cells(pauses: &[Pause]) -> String {
    let longest = spread(pauses.iter().map(|pause| pause.longest).collect());
    let promoted = spread(pauses.iter().filter_map(|pause| pause.after_promotion).collect());
    format!("{} | {longest} | {promoted}", pauses.len())
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let Some(longest) = times.last() else { return "-".into() };
    format!("{:.2} / {:.2}", times[times.len() / 2].as_secs_f64(), longest.as_secs_f64())
}
