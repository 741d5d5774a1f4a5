//! The pauses of many runs as a Markdown table.

use crate::history::{Outage, Pause};
use crate::{Fault, Report};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A fault has a row for the times when it led to a failover, and one for the others.
#[derive(Default)]
pub struct PauseTable(BTreeMap<(Fault, bool), Vec<Outage>>);

impl PauseTable {
    pub fn add(&mut self, report: &Report) {
        for outage in report.outages.iter().filter(|outage| outage.pauses.is_some()) {
            self.0.entry((outage.fault, outage.failed_over)).or_default().push(outage.clone());
        }
    }
}

impl fmt::Display for PauseTable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\nSeconds without a grant, as median/longest:\n")?;
        writeln!(out, "| fault | failover | times | outage | ordinary | limit | long | limit |")?;
        writeln!(out, "| --- | --- | --: | --: | --: | --: | --: | --: |")?;
        for ((fault, failed_over), outages) in &self.0 {
            let of = |kind: usize, time: fn(Pause) -> Duration| -> Vec<_> {
                outages.iter().filter_map(|outage| Some(time(outage.pauses?[kind]))).collect()
            };
            let (failover, times) = (if *failed_over { "yes" } else { "no" }, outages.len());
            write!(out, "| `{fault}` | {failover} | {times} | {} |", spread(of(0, |p| p.outage)))?;
            for kind in 0..2 {
                let limit = of(kind, |pause| pause.limit).into_iter().max().unwrap_or_default();
                let longest = spread(of(kind, |pause| pause.longest));
                write!(out, " {longest} | {} |", limit.as_secs_f64())?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let [median, longest] = [times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64());
    format!("{median:.1}/{longest:.1}")
}
