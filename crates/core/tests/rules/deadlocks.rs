//! The search for deadlocks, against a judge that plays every wait out to its end.

use crate::host::{Host, text};
use dlock_core::Mode;
use dlock_core::limits::DEADLOCK_SEARCH_STEPS;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];

#[derive(Clone, Debug)]
struct Claim {
    keys: Vec<String>,
    /// `None` for an exclusive one.
    limit: Option<u64>,
    weight: u64,
    /// For a hold, its own. For a waiter, those that it keeps.
    tokens: Vec<u64>,
}

fn fits(claim: &Claim, holds: &[Claim]) -> bool {
    claim.keys.iter().all(|key| {
        let holds: Vec<_> = holds.iter().filter(|hold| hold.keys.contains(key)).collect();
        match claim.limit {
            None => holds.is_empty(),
            Some(limit) => {
                holds.iter().all(|hold| hold.limit.is_some())
                    && holds.iter().map(|hold| hold.weight).sum::<u64>() + claim.weight <= limit
            }
        }
    })
}

/// Lets everyone finish who can, with the holds in `kept` never released. Returns the indexes of
/// the waiters that are left.
fn stuck(mut holds: Vec<Claim>, waiters: &[Claim], kept: &[u64]) -> Vec<usize> {
    let mut left: Vec<_> = (0..waiters.len()).collect();
    loop {
        let is_kept = |token| {
            kept.contains(token) || left.iter().any(|&it| waiters[it].tokens.contains(token))
        };
        let still_held: Vec<_> =
            holds.iter().filter(|hold| is_kept(&hold.tokens[0])).cloned().collect();
        holds = still_held;
        let can_go = |&position: &usize| {
            let waiter = &waiters[left[position]];
            let meets =
                |&ahead: &usize| waiters[ahead].keys.iter().any(|key| waiter.keys.contains(key));
            fits(waiter, &holds) && !left[..position].iter().any(meets)
        };
        let Some(position) = (0..left.len()).find(can_go) else { return left };
        left.remove(position);
    }
}

fn holds(host: &Host) -> Vec<(String, Claim)> {
    let holds_of = |key: &'static str| {
        let view = host.view(key);
        let limit = (view.mode() == Some(Mode::Shared)).then_some(u64::MAX);
        let claim = |(owner, hold): (_, dlock_core::Hold)| {
            (
                text(owner),
                Claim {
                    keys: vec![key.into()],
                    limit,
                    weight: hold.weight,
                    tokens: vec![hold.token],
                },
            )
        };
        view.holders().map(claim).collect::<Vec<_>>()
    };
    KEYS.into_iter().flat_map(holds_of).collect()
}

fn random_claim(rng: &mut Rng, with_limits: bool) -> Claim {
    let keys: BTreeSet<_> =
        (0..rng.usize(1..3)).map(|_| KEYS[rng.usize(..KEYS.len())].into()).collect();
    let limit = rng.bool().then(|| if with_limits { rng.u64(1..5) } else { 1_000 });
    let weight = limit.filter(|_| with_limits).map_or(1, |limit| rng.u64(1..=limit));
    Claim { keys: keys.into_iter().collect(), limit, weight, tokens: Vec::new() }
}

/// Programs that take nested locks. Returns how many were refused, and how many went ahead.
fn run(seed: u64, with_limits: bool) -> [usize; 2] {
    let (mut rng, mut host, mut counts) = (Rng::with_seed(seed), Host::new(), [0; 2]);
    // By the step at which each arrived, with its program.
    let mut waiting: BTreeMap<u32, (char, Claim)> = BTreeMap::new();
    for step in 0..120 {
        for (_, owner, _) in host.wakes.drain(..) {
            waiting.remove(&owner[1..].parse().unwrap());
        }
        let program = rng.char('p'..='w');
        if let Some((step, (_, claim))) = waiting.iter().find(|it| it.1.0 == program) {
            if rng.u32(..8) == 0 {
                host.call(1, &format!("CANCEL {} {program}{step}", claim.keys[0]));
                host.run_timer();
            }
            continue;
        }
        let (owners, holds): (Vec<_>, Vec<_>) = holds(&host).into_iter().unzip();
        let own: Vec<_> =
            owners.iter().zip(&holds).filter(|it| it.0.starts_with(program)).collect();
        if let Some((owner, hold)) = rng.choice(&own).filter(|_| rng.u32(..3) == 0) {
            host.call(1, &format!("RELEASE {} {owner}", hold.keys[0]));
            host.run_timer();
            continue;
        }
        let mut claim = random_claim(&mut rng, with_limits);
        claim.tokens = own.iter().map(|it| it.1.tokens[0]).filter(|_| rng.u32(..8) > 0).collect();
        let mut line =
            format!("ACQUIRE {} {program}{step} 1000 QUEUE 1000 c", claim.keys.join(","));
        line.extend(
            claim.limit.map(|limit| format!(" SHARED LIMIT {limit} WEIGHT {}", claim.weight)),
        );
        line += &format!(" HOLDING {} 7", claim.tokens.len() + 1);
        line.extend(claim.tokens.iter().map(|token| format!(" {token}")));
        let reply = host.call(1, &line);
        host.run_timer();

        let mut waiters: Vec<_> = waiting.values().map(|it| it.1.clone()).collect();
        let meets = |&index: &usize| waiters[index].keys.iter().any(|key| claim.keys.contains(key));
        let ahead: Vec<_> = (0..waiters.len()).filter(meets).collect();
        let blocked = stuck(holds.clone(), &waiters, &claim.tokens);
        let may_go = fits(&claim, &holds) && ahead.iter().all(|index| blocked.contains(index));
        waiters.push(claim.clone());
        let would_hang = stuck(holds.clone(), &waiters, &[]).contains(&(waiters.len() - 1));
        let is_right = match reply.as_str() {
            "DEADLOCK" => would_hang && (with_limits || !may_go),
            "waiting" => with_limits || !(would_hang || may_go),
            _ => reply.starts_with("token") && may_go,
        };
        assert!(is_right, "seed {seed}: {line} => {reply}\n{holds:#?}\n{waiters:#?}");
        match reply.as_str() {
            "DEADLOCK" => counts[0] += 1,
            "waiting" => drop(waiting.insert(step, (program, claim))),
            _ => counts[1] += usize::from(!ahead.is_empty()),
        }
    }
    counts
}

fn run_many(with_limits: bool) {
    let add = |sum: [usize; 2], counts: [usize; 2]| [sum[0] + counts[0], sum[1] + counts[1]];
    let [refused, went_ahead] = (0..500).map(|seed| run(seed, with_limits)).fold([0; 2], add);
    assert!(refused > 1_000 && went_ahead > 50, "{refused} refused, {went_ahead} went ahead");
}

#[test]
fn without_limits_every_deadlock_is_found_and_no_other() {
    run_many(false);
}

#[test]
fn with_limits_no_report_is_false() {
    run_many(true);
}

/// Each program holds one key and waits for the next. Returns the reply to the wait that closes the ring.
fn ring_of(programs: usize) -> String {
    let mut host = Host::new();
    let tokens: Vec<_> =
        (0..programs).map(|it| host.call(1, &format!("ACQUIRE {it} h 1000"))).collect();
    let wait = |it: usize| {
        let (next, token) = ((it + 1) % programs, &tokens[it]["token ".len()..]);
        host.call(1, &format!("ACQUIRE {next} w 1000 QUEUE 1000 c HOLDING 1 {token}"))
    };
    (0..programs).map(wait).fold(String::new(), |_, reply| reply)
}

#[test]
fn a_long_cycle_is_found_until_the_search_runs_out_of_steps() {
    assert_eq!(ring_of(DEADLOCK_SEARCH_STEPS / 3), "DEADLOCK");
    assert_eq!(ring_of(DEADLOCK_SEARCH_STEPS / 2), "waiting");
}

#[test]
fn a_cycle_is_found_among_more_readers_than_the_search_has_steps() {
    let mut host = Host::new();
    let mut token = |line: &str| host.call(1, line)["token ".len()..].to_owned();
    let readers: Vec<_> = (0..2 * DEADLOCK_SEARCH_STEPS)
        .map(|it| token(&format!("ACQUIRE a r{it:05} 1000 SHARED")))
        .collect();
    let (last, writer) = (&readers[readers.len() - 1], token("ACQUIRE b w 1000"));
    assert_eq!(host.call(1, &format!("ACQUIRE b r 1000 QUEUE 1000 c HOLDING 1 {last}")), "waiting");
    let closing = format!("ACQUIRE a w 1000 QUEUE 1000 c HOLDING 1 {writer}");
    assert_eq!(host.call(1, &closing), "DEADLOCK");
    host.call(1, &format!("RELEASE a r{:05}", readers.len() - 1));
    assert_eq!(host.call(1, &closing), "waiting");
}
