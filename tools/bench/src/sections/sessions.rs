//! Whether a request gets dearer as the number of sessions grows tenfold.

use super::Plan;
use crate::load::Cost;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave, number};
use dlock_harness::Server;

/// The server's CPU in µs for a hand-over in each of so many new sessions: a hold, a wait behind it,
/// the release, the poll that brings the grant, and its release.
fn hand_over(server: &Server, sessions: usize) -> f64 {
    let (mut conn, name) = (server.conn(), fastrand::u64(..));
    let mut order: Vec<_> = (0..sessions).collect();
    let cost = Cost::of(server, || {
        for step in [
            "ACQUIRE k$ first 30000 SESSION @$ 1",
            "ACQUIRE k$ second 30000 WAIT 30000 SESSION @$ 2",
            "RELEASE k$ first",
            "POLL k$ @$ 0 0",
            "RELEASE k$ second",
        ] {
            fastrand::shuffle(&mut order);
            let step = format!("DLOCK.{step}").replace('@', &format!("{name}-"));
            let replies = conn.pipeline(order.iter().map(|it| step.replace('$', &it.to_string())));
            assert!(replies.iter().all(|it| it.code().is_none()), "{step}: {:?}", replies[0]);
        }
    });
    cost.cpu_us_each(sessions as f64)
}

pub fn run(plan: &Plan) -> Findings {
    let sizes = [1_000, 10_000].map(|size| plan.count(size));
    let costs = interleave(plan.rounds, &sizes, |&size| {
        let server = setup::quiet().start();
        hand_over(&server, 1);
        hand_over(&server, size)
    });
    let [few, many] = sizes.map(|size| format!("{} sessions", number(size as f64, 0)));
    let [less, more] = [0, 1].map(|size| Series::of(&costs[size], |cost| *cost));
    let mut table = Table::new("Server CPU in µs", ["work", &few, &many]);
    table.row("a hand-over in a session", [less.show(1), more.show(1)]);
    let measure = format!("cost among {many}, times that among {few}");
    let targets = vec![Target::at_most(&measure, 2.0, &more.over(&less), 2)];
    Findings { tables: vec![table], targets }
}
