//! The verdict on a run, and its evidence.

use crate::check::{Rule, Violation};
use crate::deployment::Deployment;
use crate::history::{History, Outage};
use crate::plan::Plan;
use crate::tally::Tally;
use dlock_harness::{Flavor, project_root};
use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

/// For each rule.
const VIOLATIONS_SHOWN: usize = 2;

pub struct Report {
    pub plan: Plan,
    pub(crate) server: Flavor,
    pub took: Duration,
    /// Why the run ended early, through no fault of the module.
    pub retired: Option<&'static str>,
    pub tally: Tally,
    pub(crate) outages: Vec<Outage>,
    pub(crate) violations: Vec<Violation>,
    /// Crashes, and reasons why the run proves nothing.
    pub(crate) mishaps: Vec<String>,
}

impl Report {
    /// A control passes when the checker has caught what it should.
    pub fn passed(&self) -> bool {
        self.mishaps.is_empty()
            && match self.plan.control {
                Some((_, rules)) => rules.iter().all(|&rule| self.count(rule) > 0),
                None => self.violations.is_empty(),
            }
    }

    fn count(&self, rule: Rule) -> usize {
        self.violations.iter().filter(|violation| violation.rule == rule).count()
    }

    fn evidence_dir(&self) -> PathBuf {
        let Plan { topology, seed, .. } = self.plan;
        project_root().join("target/faults").join(format!("{topology:?}-{seed}"))
    }

    pub(crate) fn save_evidence(&self, history: &History, on: &dyn Deployment) -> io::Result<()> {
        let dir = self.evidence_dir();
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir_all(&dir)?;
        for (kind, servers) in [("server", on.servers()), ("sentinel", on.sentinels())] {
            for server in servers {
                fs::write(dir.join(format!("{kind}-{}.log", server.port())), server.log())?;
            }
        }
        let mut file = BufWriter::new(File::create(dir.join("history.txt"))?);
        history.outages.iter().try_for_each(|outage| writeln!(file, "{outage}"))?;
        history.ops.iter().try_for_each(|op| writeln!(file, "{op}"))?;
        file.flush()
    }

    fn show(&self, violation: &Violation, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "  {:?}:", violation.rule)?;
        if let Some(outage) = self.outages.iter().rfind(|outage| outage.start <= violation.at) {
            writeln!(out, "    {outage}")?;
        }
        violation.ops.iter().try_for_each(|op| writeln!(out, "    {op}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plan: Plan { topology, seed, .. }, server, took, tally, .. } = self;
        let verdict = if self.passed() { "ok" } else { "FAILED" };
        let role = if self.plan.control.is_some() { "control on " } else { "" };
        let settings = [&["loadmodule"], &self.plan.settings()[..]].concat().join(", ");
        write!(out, "{verdict}: {role}{topology:?}, {server:?}, {settings}, seed {seed}: ")?;
        writeln!(out, "{took:.0?}, {tally}")?;
        self.retired.iter().try_for_each(|reason| writeln!(out, "  retired: {reason}"))?;
        for rule in self.violations.iter().map(|found| found.rule).collect::<BTreeSet<_>>() {
            writeln!(out, "  {} of {rule:?}", self.count(rule))?;
        }
        if self.passed() {
            return Ok(());
        }
        self.mishaps.iter().try_for_each(|mishap| writeln!(out, "  {mishap}"))?;
        let rules = self.violations.chunk_by(|one, other| one.rule == other.rule);
        let mut shown = rules.flat_map(|found| found.iter().take(VIOLATIONS_SHOWN));
        shown.try_for_each(|found| self.show(found, out))?;
        writeln!(out, "  The history and the logs are in {}", self.evidence_dir().display())
    }
}
