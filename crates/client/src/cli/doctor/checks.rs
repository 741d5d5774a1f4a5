//! The hazards that no server can see by itself.

use super::census::Census;
use super::server::{Clock, Server};
use crate::settings::Address;
use crate::text::inert;
use std::time::Instant;

/// With less, a replica can be promoted before a cut-off primary has stopped taking writes.
const LEAST_DOWN_AFTER_MS: u64 = 5_000;
/// A planned failover takes about a second, and tokens must still rise across it.
const MOST_SKEW_MS: i64 = 500;

pub struct Hazard {
    pub server: String,
    /// The danger and its cure, safe to show.
    pub text: String,
}

fn at(server: &Address, text: String) -> Hazard {
    Hazard { server: server.to_string(), text }
}

pub fn hazards(deployments: &[Census]) -> Vec<Hazard> {
    let mut found = Vec::new();
    for (index, census) in deployments.iter().enumerate() {
        for server in census.servers() {
            found.extend(server.hazards.iter().map(|text| at(&server.address, text.clone())));
        }
        for group in &census.groups {
            found.extend(differing_settings(group));
            found.extend(too_many_replicas(group));
        }
        found.extend(clocks_apart(census));
        found.extend(hasty_sentinels(census));
        found.extend(second_vote(census, &deployments[..index]));
    }
    found
}

fn differing_settings(group: &[Server]) -> Vec<Hazard> {
    let mut found = Vec::new();
    for server in group {
        for (name, value) in &server.settings {
            let first = group.iter().find_map(|first| Some((first, first.settings.get(name)?)));
            if let Some((first, expected)) = first.filter(|(_, expected)| *expected != value) {
                let [name, value, expected] = [name, value, expected].map(inert);
                let text = format!(
                    "{name} is \"{value}\" here and \"{expected}\" on {}, so a failover would \
                     change it. Give every server of a group the same settings.",
                    first.address
                );
                found.push(at(&server.address, text));
            }
        }
    }
    found
}

fn too_many_replicas(group: &[Server]) -> Option<Hazard> {
    let primary = group.first()?;
    let most = 2 * primary.confirm_replicas().filter(|&count| count > 0)?;
    let replicas = group.iter().map(Server::replica_count).sum::<u64>().max(group.len() as u64 - 1);
    // The primary itself reports those that it can see.
    (replicas > most && primary.replica_count() <= most).then(|| {
        let text = format!(
            "With {replicas} replicas, counting replicas of replicas, an old primary and a new one \
             could both confirm holds. Set dlock.confirm-replicas to {} on every server, or keep \
             at most {most} replicas.",
            replicas.div_ceil(2)
        );
        at(&primary.address, text)
    })
}

/// Compares across shards too, since slots move. The time on the network never counts as skew.
fn clocks_apart(census: &Census) -> Option<Hazard> {
    let now = Instant::now();
    let by_now = |clock: Clock, read: Instant| clock.micros + (now - read).as_micros() as i64;
    let clocks = || census.servers().filter_map(|server| Some((server.clock?, &server.address)));
    let at_least = clocks().map(|(clock, server)| (by_now(clock, clock.answered), server));
    let at_most = clocks().map(|(clock, server)| (by_now(clock, clock.asked), server));
    let (latest, ahead) = at_least.max_by_key(|&(time, _)| time)?;
    let (earliest, behind) = at_most.min_by_key(|&(time, _)| time)?;
    let skew = (latest - earliest) / 1_000;
    (skew > MOST_SKEW_MS).then(|| {
        let text = format!(
            "The wall clock is {skew} ms ahead of that of {behind}, so tokens could fall when \
             locks pass from one to the other. Keep the clocks of all servers in step."
        );
        at(ahead, text)
    })
}

fn hasty_sentinels(census: &Census) -> Vec<Hazard> {
    let is_unconfirmed = census.servers().any(|server| server.confirm_replicas() == Some(0));
    let hasty = census.sentinels.iter().filter(|found| found.down_after_ms < LEAST_DOWN_AFTER_MS);
    let describe = |time| {
        format!(
            "down-after-milliseconds is {time}, so a replica could be promoted while a cut-off \
             primary still grants locks. Set it to {LEAST_DOWN_AFTER_MS} or more, or set \
             dlock.confirm-replicas."
        )
    };
    let hazards = hasty.map(|sentinel| at(&sentinel.address, describe(sentinel.down_after_ms)));
    hazards.filter(|_| is_unconfirmed).collect()
}

fn second_vote(census: &Census, earlier: &[Census]) -> Option<Hazard> {
    let is_known = |server: &&Server| {
        earlier.iter().flat_map(Census::servers).any(|other| other.id() == server.id())
    };
    let text = "Two of the URLs lead to this server or its replicas, so they do not vote \
                independently. Give each server or group one URL.";
    census.servers().find(is_known).map(|server| at(&server.address, text.into()))
}
