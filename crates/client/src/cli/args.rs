//! The command line.

use super::exit::{Exit, USAGE};
use super::output::argument;
use crate::client::{Client, Quorum};
use crate::error::Error;
use crate::settings::Address;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum, ValueHint};
use humantime::parse_duration;
use std::ffi::OsString;
use std::time::Duration;

const RUN_STATUSES: &str = "Exit status: that of COMMAND, or 1 not acquired, 64 usage, \
69 server unavailable, 75 lock lost, 126 cannot run, 127 not found. With -E, a busy lock \
gives that status, and nothing else does unless it is 0.";
const DOCTOR_STATUSES: &str =
    "Exit status: 0 nothing unsafe, 1 a hazard, 64 usage, 69 a server cannot be asked.";
const KINDS: [&str; 8] =
    ["expired", "overridden", "revoked", "timeout", "deadlock", "slow-wait", "slow-hold", "grace"];

/// Run commands under DLOCK locks, and see who holds them
#[derive(Parser)]
#[command(name = "dlock", version)]
pub enum Action {
    /// Run a command while holding a lock
    #[command(after_help = RUN_STATUSES, args_override_self = true)]
    Run(Run),
    /// List locks with their holders and waiters
    Status(Status),
    /// Print lock events as they happen
    Watch(View),
    /// List the latest incidents, such as leases that ran out and deadlocks
    Log(Log),
    /// Ask every server of a deployment what is unsafe
    #[command(after_help = DOCTOR_STATUSES)]
    Doctor(Doctor),
    /// Revoke the hold on a lock, and wait until it has ended
    Break(Break),
    /// Make a replica the primary, with no lost write and a short pause
    Failover(Failover),
    /// Print the man page or a shell's completions
    Generate {
        /// What to print
        what: Generated,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct Servers {
    /// A server, Sentinel service or Cluster; repeat it for independent servers
    #[arg(long = "url", value_name = "URL", env = "DLOCK_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    urls: Vec<String>,
}

impl Servers {
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.urls.iter().flat_map(|urls| urls.split_whitespace())
    }

    pub fn client(&self, quorum: Quorum) -> Result<Client, Error> {
        Client::quorum(self.urls(), quorum)
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub servers: Servers,
    /// How long the lock outlives a dlock that dies; it is renewed while the command runs
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "30s")]
    pub lease: Duration,
    /// Give up after this long; a bare number is seconds [default: wait for ever]
    #[arg(short, long, visible_alias = "timeout", value_name = "TIME", value_parser = parse_wait)]
    pub wait: Option<Duration>,
    /// Give up at once if the lock is busy
    #[arg(long, conflicts_with = "wait")]
    pub no_wait: bool,
    /// Give up at once if the lock is busy, even with --wait
    #[arg(short, long, visible_aliases = ["nb", "nonblocking"])]
    pub nonblock: bool,
    /// Exit with this status if the lock is busy
    #[arg(short = 'E', long, value_name = "N")]
    pub conflict_exit_code: Option<u8>,
    /// Keep the lock taken for this long after the grant, even if the command ends sooner
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub min_hold: Option<Duration>,
    /// Stop the command rather than hold the lock for longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_hold: Option<Duration>,
    /// Tell people what the hold is for; leader:NAME marks a leader and its standbys
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Share the lock with other shared holders
    #[arg(short, long)]
    pub shared: bool,
    /// Share the lock with nobody, which is the default
    #[arg(short = 'x', visible_short_alias = 'e', long)]
    #[arg(overrides_with = "shared", conflicts_with = "limit")]
    exclusive: bool,
    /// Share the lock among at most N holders
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// Take this many of the permits of --limit
    #[arg(long, value_name = "N", requires = "limit")]
    pub weight: Option<u32>,
    /// Lock this key too, all or none; repeat it for more keys
    #[arg(long, value_name = "KEY")]
    also: Vec<OsString>,
    /// How many of several servers must grant the lock
    #[arg(long, value_parser = quorum(), ignore_case = true, default_value = "majority")]
    pub quorum: Quorum,
    /// The time from SIGTERM to SIGKILL, cut to a third of the lease [default: a tenth of it]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub kill_after: Option<Duration>,
    /// Say nothing if the lock is busy; failures are still reported
    #[arg(short, long)]
    pub quiet: bool,
    /// Say how long it took to get the lock, and what is run
    #[arg(long, overrides_with = "quiet")]
    pub verbose: bool,
    /// Run this line with $SHELL, in place of COMMAND
    #[arg(short = 'c', long = "command", value_name = "LINE", conflicts_with = "command")]
    line: Option<OsString>,
    /// The lock's key
    pub key: OsString,
    /// The program and its arguments; no shell reads them
    #[arg(trailing_var_arg = true, required_unless_present = "line")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn keys(&self) -> impl Iterator<Item = &OsString> {
        [&self.key].into_iter().chain(&self.also)
    }

    pub fn patience(&self) -> Duration {
        let is_a_try = self.no_wait || self.nonblock;
        if is_a_try { Duration::ZERO } else { self.wait.unwrap_or(Duration::MAX) }
    }

    /// The program and its arguments. Never empty.
    pub fn words(&self) -> Vec<OsString> {
        let Some(line) = &self.line else { return self.command.clone() };
        let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
        vec![shell.unwrap_or_else(|| "/bin/sh".into()), "-c".into(), line.clone()]
    }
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

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    pub view: View,
    /// List only locks with waiters, longest wait first, and name the waiters; it scans no keys
    #[arg(long)]
    pub waiting: bool,
    /// List only the ten oldest holds, oldest first
    #[arg(long, conflicts_with = "waiting")]
    pub oldest: bool,
}

#[derive(Args)]
pub struct Break {
    #[command(flatten)]
    pub servers: Servers,
    /// Revoke only the hold that has this token
    #[arg(long)]
    pub token: Option<u64>,
    /// Free the lock at once, although its holder may still be at work
    #[arg(long)]
    pub now: bool,
    /// The lock's key
    pub key: OsString,
}

#[derive(Args)]
pub struct Failover {
    #[command(flatten)]
    pub servers: Servers,
    /// The replica to promote [default: the one with the best priority, and then the most data]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    pub to: Option<Address>,
}

#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    pub view: View,
    /// List at most this many incidents
    #[arg(short = 'n', long, value_name = "N", default_value = "100")]
    pub count: usize,
    /// List only incidents of this kind; repeat it for more kinds
    #[arg(long = "kind", value_name = "KIND", value_parser = KINDS)]
    pub kinds: Vec<String>,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub servers: Servers,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_wait(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => parse_duration(text).map_err(|error| error.to_string()),
    }
}

fn parse_address(text: &str) -> Result<Address, &'static str> {
    Address::parse(text.trim()).ok_or("expected HOST:PORT")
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
