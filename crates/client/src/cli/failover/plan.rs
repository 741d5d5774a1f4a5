//! Which replica takes over, and what the steps of a failover share.

use crate::cli::exit::{Exit, NOT_DONE};
use crate::cli::inspector::Inspector;
use crate::cli::output::print;
use crate::cli::server::Server;
use crate::cli::table::time;
use crate::error::Result;
use crate::settings::Address;
use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Sentinel asks a server for its state every 10 s, and repoints one replica at a time.
pub const PATIENCE: Duration = Duration::from_secs(40);
/// A proof ends the new primary's grace well within this time.
const PROOF: Duration = Duration::from_secs(2);

pub enum Manager {
    Nobody,
    Sentinels(Vec<Address>),
    /// With every node that has answered.
    Cluster(Vec<Address>),
}

pub struct Plan<'a> {
    pub servers: &'a Inspector,
    pub manager: Manager,
    pub target: Server,
    /// The rest of its group. The primary is first, unless the target is the primary already.
    pub others: Vec<Server>,
}

/// A failover goes on even if nobody reads of it.
pub fn step(text: impl Display) {
    let _ = print(format!("{text}\n"));
}

/// Polls. A failure may pass, since servers close connections as their roles change.
pub fn wait_until(
    what: &str,
    limit: Duration,
    mut is_so: impl FnMut() -> Result<bool>,
) -> std::result::Result<(), Exit> {
    let start = Instant::now();
    loop {
        let cause = match is_so() {
            Ok(true) => return Ok(()),
            Ok(false) => String::new(),
            Err(error) => format!(": {error}"),
        };
        if start.elapsed() > limit {
            let advice = "Run this command again to finish the failover";
            return Err(Exit::new(
                NOT_DONE,
                format!("gave up waiting for {what}{cause}. {advice}"),
            ));
        }
        sleep((start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

impl Plan<'_> {
    /// `None` if an earlier run has promoted the target.
    pub fn old_primary(&self) -> Option<&Server> {
        self.target.primary().and(self.others.first())
    }

    /// What a server says now.
    pub fn look_at(&self, address: &Address) -> Result<Server> {
        Server::meet(self.servers, address.clone())
    }

    pub fn is_promoted(&self) -> Result<bool> {
        Ok(self.look_at(&self.target.address)?.primary().is_none())
    }

    /// Returns a sentence about the pause that began at `start`.
    pub fn await_grants(&self, start: Instant) -> String {
        let mut grace = 0;
        let grants = wait_until("grants", PROOF, || {
            let target = self.look_at(&self.target.address)?;
            grace = target.get("dlock_grace_left_ms").unwrap_or(0);
            Ok(grace == 0 && target.has("dlock_may_promise", "1"))
        });
        match (grants, grace) {
            (Ok(()), _) if self.old_primary().is_none() => "It grants locks.".into(),
            (Ok(()), _) => format!("Locks paused for {} ms.", start.elapsed().as_millis()),
            (Err(_), 0) => "It does not grant locks yet: run `dlock doctor`.".into(),
            (Err(_), _) => {
                format!("It is in a grace, and grants no lock for up to {}.", time(grace))
            }
        }
    }

    pub fn await_replicas(&self) -> std::result::Result<(), Exit> {
        step("Waiting for the other servers to follow it.");
        let followers = self.others.iter().filter(|it| !it.has("master_link_status", "down"));
        let chained =
            self.others.iter().filter(|it| it.primary().is_some()).flat_map(Server::replicas);
        let expected = followers.count().saturating_sub(match self.manager {
            Manager::Nobody if self.old_primary().is_none() => 0,
            // Nobody repoints a replica of a replica, and none needs it.
            Manager::Nobody | Manager::Sentinels(_) => chained.count(),
            Manager::Cluster(_) => 0,
        });
        // In an upgrade, the old primary may be unable to become a member, and is restarted next.
        let older =
            self.others.iter().filter(|it| it.module_version < self.target.module_version).count();
        wait_until("the replicas", PATIENCE, || {
            let target = self.look_at(&self.target.address)?;
            Ok(target.replicas().count() >= expected && target.replicas_joining() <= older)
        })
    }
}
