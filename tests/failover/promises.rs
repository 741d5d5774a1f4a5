//! What clients were told, and whether it can all be true.

use crate::failover::group::grace;
use crate::support::Checks;
use dlock_harness::{Conn, Reply, Server, wait_until};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub const DAY_MS: u64 = 86_400_000;
/// What a busy machine may add to a pause. The fault suite measures the pauses themselves.
const SLACK: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(50);

/// The time for which a client may believe that it holds a lock.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub token: i64,
    pub from: Instant,
    pub until: Instant,
}

impl Promise {
    #[track_caller]
    pub fn assert_follows(&self, earlier: &Self) {
        assert!(self.from >= earlier.until, "two holders for {:?}", earlier.until - self.from);
        assert!(self.token > earlier.token, "the token fell by {}", earlier.token - self.token);
    }
}

/// Sentinel closes connections as it goes, so each request has its own, and may get no reply.
pub fn ask(port: u16, key: &str, owner: &str, lease_ms: u64) -> Result<Promise, Option<Reply>> {
    let (line, sent) =
        (format!("DLOCK.ACQUIRE {key} {owner} {lease_ms} IDEMPOTENT"), Instant::now());
    match Conn::open(port).and_then(|mut conn| conn.try_call(&line)) {
        Ok(Reply::Int(token)) => Ok(Promise {
            token,
            from: Instant::now(),
            until: sent + Duration::from_millis(lease_ms),
        }),
        other => Err(other.ok()),
    }
}

/// `a` takes a lock, at its first try.
#[track_caller]
pub fn take(server: &Server, key: &str, lease_ms: u64) -> Promise {
    match ask(server.port(), key, "a", lease_ms) {
        Ok(promise) => promise,
        Err(reply) => panic!("{key} for {lease_ms} ms: got {reply:?}"),
    }
}

/// `a` takes a lock and releases it, which leaves only its token to respect.
#[track_caller]
pub fn take_and_release(server: &Server, key: &str, lease_ms: u64) -> Promise {
    release(server, key, "a", take(server, key, lease_ms))
}

#[track_caller]
pub fn release(server: &Server, key: &str, owner: &str, promise: Promise) -> Promise {
    let reply = server.conn().call(&format!("DLOCK.RELEASE {key} {owner}"));
    assert!(reply == 0 || Instant::now() >= promise.until, "releasing {key}: got {reply:?}");
    Promise { until: promise.from, ..promise }
}

/// `b` asks until it has the lock. The server may pause for `pause_ms` at most.
#[track_caller]
pub fn next_holder(server: &Server, key: &str, pause_ms: u64) -> Promise {
    ask_until_granted(server, key, "b", pause_ms)
}

#[track_caller]
pub fn ask_until_granted(server: &Server, key: &str, owner: &str, pause_ms: u64) -> Promise {
    assert_grace_within(server, pause_ms);
    let deadline = Instant::now() + Duration::from_millis(pause_ms) + SLACK;
    loop {
        match ask(server.port(), key, owner, 1_000) {
            Ok(promise) => return promise,
            Err(reply) => assert!(Instant::now() < deadline, "{key} still gets {reply:?}"),
        }
        thread::sleep(POLL);
    }
}

#[track_caller]
pub fn assert_grace_within(server: &Server, ms: u64) {
    let (left, cause) = grace(server);
    assert!(left as u64 <= ms, "a {cause} grace of {left} ms, where {ms} ms would do");
}

/// The grace that leases of this length may cause after a crash.
pub fn about(lease_ms: u64) -> u64 {
    lease_ms * 5 / 4 + 1_000
}

/// Asserts that `a` alone has the lock here, with its token and all of its time.
#[track_caller]
pub fn assert_kept(server: &Server, key: &str, promise: &Promise) {
    let holds = server.conn().holds(key);
    let owners: Vec<_> = holds.iter().map(|hold| (hold.owner.as_str(), hold.token)).collect();
    assert_eq!(owners, [("a", promise.token)], "the holders of {key}");
    // The server rounds to whole milliseconds.
    let end = Instant::now() + Duration::from_millis(holds[0].ttl_ms as u64 + 2);
    assert!(end >= promise.until, "{key} ends {:?} early", promise.until - end);
}

/// `a`, asking one server for one lock again and again, whatever becomes of that server.
pub struct Loyal {
    key: String,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Option<Promise>>,
}

impl Loyal {
    pub fn to(server: &Server, key: &str, lease_ms: u64) -> Self {
        let ((stop, stopped), port, name) = (mpsc::channel(), server.port(), key.to_owned());
        let thread = thread::spawn(move || {
            let mut last = None;
            loop {
                last = ask(port, &name, "a", lease_ms).ok().or(last);
                if stopped.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
                    return last;
                }
            }
        });
        Self { key: key.into(), stop, thread }
    }

    /// Returns once the server has made the hold, though the client may not have been told.
    pub fn wait_for_hold(self, server: &Server) -> Self {
        wait_until("the hold", || !server.conn().holds(&self.key).is_empty());
        self
    }

    /// Stops, and returns the last promise.
    pub fn finish(self) -> Option<Promise> {
        drop(self.stop);
        self.thread.join().unwrap()
    }

    /// Stops, and asserts that all that it was promised had run out before `next`.
    #[track_caller]
    pub fn assert_gave_way_to(self, next: &Promise) {
        if let Some(last) = self.finish() {
            next.assert_follows(&last);
        }
    }
}

/// Asserts that a frozen primary, whose successor has made grants, promises nothing as it wakes.
/// The connections are older than the freeze, so it finds their requests in its sockets.
#[track_caller]
pub fn assert_wakes_without_promising(sleeper: &Server, mut conns: [Conn; 3], lease_ms: u64) {
    let lines = [
        format!("DLOCK.ACQUIRE {{b}}new a {lease_ms}"),
        format!("DLOCK.RENEW {{b}}long a {lease_ms}"),
        "DLOCK.CHECK {b}long a".into(),
    ];
    conns.iter_mut().zip(&lines).for_each(|(conn, line)| conn.send(line));
    sleeper.thaw();
    for (conn, line) in conns.iter_mut().zip(&lines) {
        let reply = conn.try_recv().ok();
        assert!(reply.as_ref().is_none_or(|it| it.code().is_some()), "{line}: got {reply:?}");
    }
}

/// Connections that the server has accepted.
pub fn open_conns(server: &Server) -> [Conn; 3] {
    [(); 3].map(|()| {
        let mut conn = server.conn();
        conn.expect("PING");
        conn
    })
}

/// Asserts that ordinary leases are granted at every try for that long, and that a long lease which
/// is asked for at the start waits only once.
#[track_caller]
pub fn assert_no_pause(server: &Server, ms: u64) {
    let (start, port) = (Instant::now(), server.port());
    let long = thread::spawn(move || ask(port, "{b}waits", "a", DAY_MS));
    while start.elapsed() < Duration::from_millis(ms) || !long.is_finished() {
        take_and_release(server, "{b}ordinary", 30_000);
        thread::sleep(POLL);
    }
    // The server gives up after 10 s, so this also bounds the wait.
    long.join().unwrap().expect("the long lease");
    server.conn().expect("DLOCK.RELEASE {b}waits a => 0");
    take_and_release(server, "{b}waits", DAY_MS);
}
