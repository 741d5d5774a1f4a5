//! The command line.

use super::exit::{Exit, USAGE};
use super::output::argument;
use crate::client::{Client, Quorum};
use crate::error::Error;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use humantime::parse_duration;
use std::ffi::OsString;
use std::time::Duration;

const RUN_STATUSES: &str = "Exit status: that of COMMAND, or 1 not acquired, 64 usage, \
69 server unavailable, 75 lock lost, 126 cannot run, 127 not found.";

/// Run commands under DLOCK locks, and see who holds them
#[derive(Parser)]
#[command(name = "dlock", version)]
pub enum Action {
    /// Run a command while holding a lock
    #[command(after_help = RUN_STATUSES)]
    Run(Run),
    /// List locks with their holders and waiters
    Status(View),
    /// Print lock events as they happen
    Watch(View),
}

#[derive(Args)]
pub struct Servers {
    /// A server, Sentinel service or Cluster; repeat it for independent servers
    #[arg(long = "url", value_name = "URL", env = "DLOCK_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    urls: Vec<String>,
}

impl Servers {
    pub fn client(&self, quorum: Quorum) -> Result<Client, Error> {
        Client::quorum(self.urls.iter().flat_map(|urls| urls.split_whitespace()), quorum)
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub servers: Servers,
    /// How long the lock outlives a dlock that dies; it is renewed while the command runs
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "30s")]
    pub lease: Duration,
    /// Give up after this long [default: wait for ever]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub wait: Option<Duration>,
    /// Give up at once if the lock is busy
    #[arg(long, conflicts_with = "wait")]
    pub no_wait: bool,
    /// Stop the command rather than hold the lock for longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_hold: Option<Duration>,
    /// Share the lock with other shared holders
    #[arg(long)]
    pub shared: bool,
    /// Share the lock among at most N holders
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// How many of several servers must grant the lock
    #[arg(long, value_parser = quorum(), ignore_case = true, default_value = "majority")]
    pub quorum: Quorum,
    /// The time from SIGTERM to SIGKILL, cut to a third of the lease [default: a tenth of it]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub kill_after: Option<Duration>,
    /// The lock's key
    pub key: OsString,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub servers: Servers,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Which keys, as for SCAN
    #[arg(default_value = "*")]
    pub pattern: OsString,
}

fn quorum() -> impl TypedValueParser<Value = Quorum> {
    PossibleValuesParser::new(["majority", "all"])
        .map(|name| if name.eq_ignore_ascii_case("all") { Quorum::All } else { Quorum::Majority })
}

pub fn parse() -> Result<Action, Exit> {
    Action::try_parse().map_err(|error| {
        // clap quotes what it rejects, so let it reject a line that is safe to quote.
        match Action::try_parse_from(std::env::args_os().map(argument)) {
            Ok(_) => Exit::new(USAGE, error.kind()),
            Err(error) => {
                let _ = error.print();
                Exit::quiet(if error.use_stderr() { USAGE } else { 0 })
            }
        }
    })
}
