//! Measures for how long a shard grants nothing.
//!
//! Each of its servers is asked for locks that nobody else wants, so neither a lease nor a client's
//! search for the primary is in the figures.

use crate::history::{Call, Mode, Outcome, Request, Waiting};
use crate::workload::{Caller, Protocol, outcome_of_reply};
use dlock_harness::{Conn, Reply};
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(25);
/// Short, since a new connection sees a healed network sooner than TCP's resends do.
const TIMEOUT: Duration = Duration::from_millis(500);
const ACQUIRE: Call = Call::Acquire(Request::plain(Mode::Exclusive, TIMEOUT, Waiting::Try));

#[derive(Clone, Copy)]
pub struct Pause {
    /// The longest time between two grants.
    pub longest: Duration,
    /// From the last promotion, if there was one, to that server's first grant.
    pub after_promotion: Option<Duration>,
}

#[derive(Default)]
struct Seen {
    grants: Vec<Instant>,
    last_as_replica: Option<Instant>,
    /// When it was last seen as a replica before it became a primary.
    promoted: Option<Instant>,
}

pub struct Probe {
    started: Instant,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Seen>>,
}

impl Probe {
    /// `tag` is a hash tag that the shard on `ports` serves.
    pub fn start(protocol: Protocol, source: Ipv4Addr, ports: &[u16], tag: &'static str) -> Self {
        let stopping = Arc::new(AtomicBool::new(false));
        let watch = |&port: &u16| {
            let (stopping, mut seen) = (stopping.clone(), Seen::default());
            let open = move || Conn::open_from(source, port, TIMEOUT);
            let mut ask = move |conn: &mut Conn, seen: &mut Seen| seen.ask(conn, protocol, tag);
            // A planned failover can be over before a new thread has had its first look.
            let mut conn = look(None, open, &mut ask, &mut seen);
            thread::spawn(move || {
                while !stopping.load(Relaxed) {
                    thread::sleep(PERIOD);
                    conn = look(conn, open, &mut ask, &mut seen);
                }
                seen
            })
        };
        let threads = ports.iter().map(watch).collect();
        Self { started: Instant::now(), stopping, threads }
    }

    pub fn finish(mut self) -> Pause {
        let ended = Instant::now();
        self.stopping.store(true, Relaxed);
        let threads = self.threads.drain(..);
        let seen: Vec<_> = threads.map(|thread| thread.join().expect("a probe")).collect();
        pause(&seen, self.started, ended)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.stopping.store(true, Relaxed);
    }
}

/// Returns the connection if it still works.
fn look(
    conn: Option<Conn>,
    open: impl Fn() -> io::Result<Conn>,
    ask: &mut impl FnMut(&mut Conn, &mut Seen) -> io::Result<()>,
    seen: &mut Seen,
) -> Option<Conn> {
    let mut conn = conn.or_else(|| open().ok())?;
    ask(&mut conn, seen).ok().map(|()| conn)
}

impl Seen {
    fn ask(&mut self, conn: &mut Conn, protocol: Protocol, tag: &str) -> io::Result<()> {
        static ASKED: AtomicU64 = AtomicU64::new(0);
        let sent = Instant::now();
        let Reply::Array(role) = conn.try_call("ROLE")? else { return Ok(()) };
        if role[0] != "master" {
            self.last_as_replica = Some(sent);
            return Ok(());
        }
        self.promoted = self.last_as_replica;
        let key = format!("{tag}:probe:{}", ASKED.fetch_add(1, Relaxed));
        let caller = Caller { key: &key, owner: 0, token: 0, more_keys: &[] };
        conn.try_send_args(protocol.command(ACQUIRE, &caller, ""))?;
        if let Outcome::Granted(_) = outcome_of_reply(ACQUIRE, &conn.try_recv()?) {
            self.grants.push(Instant::now());
        }
        Ok(())
    }
}

fn pause(servers: &[Seen], started: Instant, ended: Instant) -> Pause {
    let grants = servers.iter().flat_map(|seen| seen.grants.iter().copied());
    let mut times: Vec<_> = grants.chain([started, ended]).collect();
    times.sort();
    let longest = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
    let heir = servers.iter().max_by_key(|seen| seen.promoted);
    let after_promotion = heir.and_then(|Seen { grants, promoted, .. }| {
        let promoted = (*promoted)?;
        Some(*grants.iter().find(|&&grant| grant > promoted).unwrap_or(&ended) - promoted)
    });
    Pause { longest, after_promotion }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_primary_shortens_the_pause_but_not_the_wait_for_its_heir() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let old = Seen { grants: vec![at(1), at(4)], ..Seen::default() };
        let heir = Seen { grants: vec![at(8), at(9)], promoted: Some(at(2)), ..Seen::default() };
        let Pause { longest, after_promotion } = pause(&[old, heir], start, at(10));
        assert_eq!((longest.as_secs(), after_promotion.map(|time| time.as_secs())), (4, Some(6)));
    }
}
