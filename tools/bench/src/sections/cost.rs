//! The primary's cost for a pair, with a replica and an AOF, against the server's own safe lock.

use super::Plan;
use crate::callgrind::{self, Counter};
use crate::load::Cost;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Group};
use crate::stats::{Series, interleave, number};
use std::fs;

const COUNTED_PAIRS: usize = 20 * PIPELINE;

/// With `true`, a subscriber is told when the lock is free.
type Contender = (Kind, bool);

/// One series for each contender. `measure` gets connections that have been used already.
fn measure(
    group: &Group,
    contenders: &[Contender],
    rounds: usize,
    (connections, depth): (usize, usize),
    mut measure: impl FnMut(Contender, &mut Pairs<'_>) -> f64,
) -> Vec<Series> {
    let results = interleave(rounds, contenders, |&(kind, publishes)| {
        let [events, classes]: [&[u8]; 2] = match kind {
            _ if !publishes || kind == Kind::SetPublish => [b"acquired released expired free", b""],
            Kind::Dlock | Kind::DlockResendSafe => [b"free", b"Ed"],
            // The class of `del` also has the `expire` of each `SET PX`.
            _ => [b"free", b"Eg"],
        };
        let mut conn = group.primary.conn();
        let set =
            [b"CONFIG", &b"SET"[..], b"dlock.events", events, b"notify-keyspace-events", classes];
        assert_eq!(conn.call_args(&set), "OK");
        let lock = Lock::new(kind, &group.primary);
        let mut pairs = Pairs::connect(&lock, connections, depth);
        pairs.run(connections * depth);
        let result = measure((kind, publishes), &mut pairs);
        group.settle();
        result
    });
    results.iter().map(|rounds| Series::of(rounds, |it| *it)).collect()
}

pub fn run(plan: &Plan) -> Findings {
    let mut findings = Findings::default();
    for (name, binary) in setup::all_servers() {
        let builder = setup::deployed().binary(binary);
        let group = Group::start(&builder, 1).with_residents();
        setup::subscribe_and_discard(&group.primary);
        let rival = Kind::cheapest_safe_on(&group.primary);
        let publisher = if rival == Kind::SetScript { Kind::SetPublish } else { rival };
        let contenders = [
            (rival, false),
            (Kind::Dlock, false),
            (Kind::DlockResendSafe, false),
            (publisher, true),
            (Kind::Dlock, true),
        ];
        let cpu = |load, count: usize| {
            measure(&group, &contenders, 3 * plan.rounds, load, |_, pairs| {
                Cost::of(&group.primary, || pairs.run(count)).cpu_us_each(count as f64)
            })
        };
        let pipelined = cpu((4, PIPELINE), plan.count(12_800));
        let unpipelined = cpu((32, 1), plan.count(1_600));

        let primary = callgrind::around(builder.clone()).start();
        let group = Group::around(primary, &builder, 1).with_residents();
        setup::subscribe_and_discard(&group.primary);
        let mut counter = Counter::new(&group.primary);
        let count = |(kind, publishes): Contender, pairs: &mut Pairs<'_>| {
            let profile = counter.profile(|| pairs.run(COUNTED_PAIRS));
            if !publishes {
                let path = plan.out.join(format!("callgrind.{name}.{kind:?}").replace(' ', "-"));
                fs::write(path, &profile.0).expect("keeping the profile");
            }
            profile.total() / COUNTED_PAIRS as f64
        };
        let instructions = measure(&group, &contenders, plan.slow_rounds, (1, PIPELINE), count);

        let mut table = Table::new(
            &format!("{name}: the primary's work for a pair, and its ratio to {}", rival.name()),
            ["lock", "CPU in µs, pipelined", "CPU in µs, not pipelined", "instructions"],
        );
        for (index, (kind, publishes)) in contenders.into_iter().enumerate() {
            let base = contenders.iter().position(|it| it.1 == publishes).expect("a rival");
            let cells =
                [(&pipelined, 1), (&unpipelined, 1), (&instructions, 0)].map(|(all, digits)| {
                    let ratio = number(all[index].over(&all[base]).median(), 2);
                    let own = number(all[index].median(), digits);
                    if index == base { own } else { format!("{own} ({ratio})") }
                });
            let event = if publishes { ", with an event" } else { "" };
            table.row(&format!("{}{event}", kind.name()), cells);
            if kind == Kind::Dlock {
                let measure = format!("{name}: CPU for a pair{event}, times {}", rival.name());
                let ratio = pipelined[index].over(&pipelined[base]);
                findings.targets.push(Target::at_most(&measure, 1.1, &ratio, 2));
            }
        }
        findings.tables.push(table);
    }
    findings
}
