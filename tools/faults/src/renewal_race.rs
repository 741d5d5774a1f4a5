//! One cut, aimed at the time in which an old and a new cluster primary both take writes.
//!
//! The holds end in that time. The old primary hands them to its waiters, while their holder renews
//! them on the new one. The settings are the documented ones, without confirmed holds.

use crate::check::{Rule, check};
use crate::deployment::admin::{Role, role};
use crate::history::{Call, History, Mode, Op, Outcome, Place, Request, Waiting};
use crate::network::{FAR_CLIENTS, NEAR_CLIENTS, Network, Side};
use crate::workload::{Caller, Protocol, outcome_of_message, outcome_of_reply};
use dlock_harness::{Cluster, Conn, PATIENCE, Server, wait_until};
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

const TAG: &str = "{race}";
const CHANNEL: &str = "outcomes";
const SHARDS: usize = 3;
const FIRST_END: Duration = Duration::from_secs(5);
const LAST_END: Duration = Duration::from_secs(10);
/// For the waiters and the renewals.
const LEASE: Duration = Duration::from_secs(30);
const RENEWAL_PERIOD: Duration = Duration::from_millis(20);

static KEYS: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..100).map(|number| format!("{TAG}:{number}")).collect());

#[derive(Default)]
pub struct Race {
    pub cuts: usize,
    pub cuts_with_overlap: usize,
    overlaps: usize,
    /// Cuts in which the old primary granted after the promotion. Only these can have an overlap.
    cuts_with_two_writers: usize,
    renewals: usize,
}

impl Race {
    /// Starts a cluster and cuts it once. It takes the calling thread into a new namespace.
    pub fn run(binary: &Path) -> Self {
        let network = Network::enter().expect("a network namespace");
        let builder = Server::builder().binary(binary).own_source();
        let cluster = Cluster::start(builder.config("cluster-node-timeout 5000"), SHARDS, true);
        let owner = cluster.owner_of(cluster.slot_of(TAG));
        let (old, heir) = (&cluster.nodes[owner], &cluster.nodes[owner + SHARDS]);
        let rest = cluster.nodes.iter().filter(|node| node.port() != old.port());
        let (near, far) = (Side::new(NEAR_CLIENTS, [old]), Side::new(FAR_CLIENTS, rest));

        // The nodes of a new cluster ping in step, and would all notice the cut at once.
        thread::sleep(Duration::from_millis(fastrand::u64(5_000..10_000)));
        let epoch = Instant::now();
        let mut holds = acquire_all(old, epoch);
        heir.catch_up_with(old);
        let mut waiter = Conn::open_from(NEAR_CLIENTS, old.port(), PATIENCE).expect("connecting");
        let waits = queue_for_all(&mut waiter, old, epoch);
        network.cut(&[(&near, &far), (&far, &near)]);
        let (promoted, renewals, grants) = thread::scope(|scope| {
            let grants = scope.spawn(|| await_grants(waiter, &waits, epoch));
            wait_until("the promotion", || role(heir) == Role::Primary);
            let promoted = epoch.elapsed();
            (promoted, renew_all(heir, &holds, epoch), grants.join().expect("the waiter"))
        });

        let two_writers = grants.iter().any(|grant| grant.answered > promoted);
        let renewed = renewals.len();
        holds.extend(renewals.into_iter().chain(grants));
        holds.sort_by_key(|op| op.sent);
        let violations = check(&History { ops: holds, outages: Vec::new() });
        let overlaps = violations.iter().filter(|found| found.rule == Rule::Overlap).count();
        Self {
            cuts: 1,
            cuts_with_overlap: (overlaps > 0).into(),
            overlaps,
            cuts_with_two_writers: two_writers.into(),
            renewals: renewed,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.cuts += other.cuts;
        self.cuts_with_overlap += other.cuts_with_overlap;
        self.overlaps += other.overlaps;
        self.cuts_with_two_writers += other.cuts_with_two_writers;
        self.renewals += other.renewals;
    }
}

impl fmt::Display for Race {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cuts, cuts_with_overlap, overlaps, cuts_with_two_writers, renewals } = self;
        write!(out, "{overlaps} overlaps, in {cuts_with_overlap} of {cuts} cuts. ")?;
        write!(out, "The old primary granted after the promotion in {cuts_with_two_writers}. ")?;
        write!(out, "The new one renewed {renewals} holds.")
    }
}

fn acquire(lease: Duration, waiting: Waiting) -> Call {
    Call::Acquire(Request::plain(Mode::Exclusive, lease, waiting))
}

fn send(conn: &mut Conn, to: &Server, caller: Caller<'static>, call: Call, epoch: Instant) -> Op {
    let sent = epoch.elapsed();
    conn.try_send_args(Protocol::Dlock.command(call, &caller, CHANNEL)).expect("sending");
    let outcome = outcome_of_reply(call, &conn.recv());
    let (lock, owner, place) = (caller.key, caller.owner, Place::Server(to.port()));
    Op { lock, owner, place, sent, answered: epoch.elapsed(), call, outcome }
}

fn acquire_all(primary: &Server, epoch: Instant) -> Vec<Op> {
    let mut conn = primary.conn();
    let step = (LAST_END - FIRST_END) / KEYS.len() as u32;
    let take = |(key, number): (&'static String, u32)| {
        let call = acquire(FIRST_END + step * number, Waiting::Try);
        send(&mut conn, primary, Caller { key, owner: 1, token: 0, more_keys: &[] }, call, epoch)
    };
    KEYS.iter().zip(1..).map(take).collect()
}

fn queue_for_all(conn: &mut Conn, primary: &Server, epoch: Instant) -> Vec<Op> {
    conn.call("HELLO 3");
    conn.call(&format!("SUBSCRIBE {CHANNEL}"));
    let call = acquire(LEASE, Waiting::Queue(LEASE));
    let queue = |key: &'static String| {
        send(conn, primary, Caller { key, owner: 2, token: 0, more_keys: &[] }, call, epoch)
    };
    KEYS.iter().map(queue).collect()
}

fn await_grants(mut conn: Conn, waits: &[Op], epoch: Instant) -> Vec<Op> {
    let mut grants = Vec::new();
    let end = epoch + LAST_END + Duration::from_secs(1);
    while let Some(left) = end.checked_duration_since(Instant::now())
        && let Ok(push) = conn.set_timeout(left).and_then(|()| conn.try_recv())
    {
        let (message, answered) = (push.items()[2].text(), epoch.elapsed());
        grants.extend(waits.iter().find_map(|wait| {
            let caller = Caller { key: wait.lock, owner: wait.owner, token: 0, more_keys: &[] };
            let outcome = outcome_of_message(&message, &caller);
            matches!(outcome, Outcome::Granted(_)).then(|| Op { answered, outcome, ..wait.clone() })
        }));
    }
    grants
}

/// Returns the renewals that succeeded. One that is refused for now is sent again.
fn renew_all(heir: &Server, holds: &[Op], epoch: Instant) -> Vec<Op> {
    let mut conn = Conn::open_from(FAR_CLIENTS, heir.port(), PATIENCE).expect("connecting");
    let (mut open, mut renewals) = (holds.to_vec(), Vec::new());
    while !open.is_empty() && epoch.elapsed() < LAST_END {
        open.retain(|hold| {
            let Outcome::Granted(Some(token)) = hold.outcome else { panic!("no grant: {hold}") };
            let caller = Caller { key: hold.lock, owner: hold.owner, token, more_keys: &[] };
            let call = Call::Renew { lease: LEASE, autorenew: false };
            let op = send(&mut conn, heir, caller, call, epoch);
            let again = matches!(op.outcome, Outcome::Retry(_));
            renewals.extend(matches!(op.outcome, Outcome::Number(_)).then_some(op));
            again
        });
        thread::sleep(RENEWAL_PERIOD);
    }
    renewals
}
