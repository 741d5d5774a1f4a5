//! Assertions that every test file shares.

pub mod aof;
pub mod sample;
pub mod sample_v2;
pub mod sample_v3;
pub mod workload;

use dlock_harness::{Conn, Reply, Server, wait_for, wait_until};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Tokens count microseconds, so they lie between the year 2001 and what a double holds exactly.
const TOKENS: std::ops::Range<i64> = 1_000_000_000_000_000..1 << 53;

/// Asserts that a reply is what `pattern` describes.
///
/// | pattern | reply |
/// | --- | --- |
/// | `3`, `1..500` | that integer, or one in that range, both ends included |
/// | `token` | a fencing token |
/// | `null` | null |
/// | `-HELD` | an error with that code |
/// | `[0,null]` | an array, with a pattern for each entry |
/// | anything else | that string |
#[track_caller]
pub fn assert_reply(reply: &Reply, pattern: &str, context: &str) {
    if let (Reply::Array(items), Some(list)) = (reply, pattern.strip_prefix('[')) {
        let patterns: Vec<_> = list.trim_end_matches(']').split(',').collect();
        assert_eq!(items.len(), patterns.len(), "{context}: expected {pattern}, got {reply:?}");
        return items.iter().zip(patterns).for_each(|(item, it)| assert_reply(item, it, context));
    }
    let (low, high) = pattern.split_once("..").unwrap_or((pattern, pattern));
    let fits = match (reply, low.parse(), high.parse()) {
        (Reply::Int(number), Ok(low), Ok(high)) => (low..=high).contains(number),
        (Reply::Int(number), ..) => pattern == "token" && TOKENS.contains(number),
        (Reply::Null, ..) => pattern == "null",
        (Reply::Error(_), ..) => reply.code() == pattern.strip_prefix('-'),
        _ => *reply == pattern,
    };
    assert!(fits, "{context}: expected {pattern}, got {reply:?}");
}

/// One entry of `holders` in `DLOCK.INFO`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub owner: String,
    pub token: i64,
    pub depth: i64,
    pub ttl_ms: i64,
    pub held_ms: i64,
}

/// Assertions on a connection.
pub trait Checks {
    /// Runs each line of the form `command => pattern`, and returns the last reply.
    /// [`assert_reply`] has the patterns. A line without one must not get an error.
    fn expect(&mut self, transcript: &str) -> Reply;

    /// Reads the reply to a command that was sent earlier.
    fn expect_reply(&mut self, pattern: &str) -> Reply;

    /// Runs a command that must reply a token.
    fn token(&mut self, line: &str) -> i64;

    /// Runs the lines in `MULTI`, and returns their replies.
    fn multi(&mut self, lines: &[&str]) -> Vec<Reply>;

    /// Runs the lines in one Lua script, and returns their replies.
    fn script(&mut self, lines: &[&str]) -> Vec<Reply>;

    /// The holders of a lock, ordered by owner.
    fn holds(&mut self, key: &str) -> Vec<Hold>;

    /// The owners that wait for a lock, in queue order.
    fn waiters(&mut self, key: &str) -> Vec<String>;

    /// Asserts who holds a lock, in alphabetical order, and who waits, in queue order.
    fn expect_lock(&mut self, key: &str, holders: &[&str], waiters: &[&str]);

    fn wait_for_waiters(&mut self, key: &str, count: usize);

    /// Waits until nobody holds a lock, without running a command that could end a hold.
    fn wait_until_gone(&mut self, key: &str);

    /// The field `dlock_<name>` of `INFO dlock`.
    fn stat(&mut self, name: &str) -> i64;
}

impl Checks for Conn {
    #[track_caller]
    fn expect(&mut self, transcript: &str) -> Reply {
        let mut reply = None;
        for line in transcript.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, pattern) = line.split_once(" => ").unwrap_or((line, ""));
            let reply = reply.insert(self.call(command));
            match pattern {
                "" => assert!(reply.code().is_none(), "{command}: got {reply:?}"),
                _ => assert_reply(reply, pattern, command),
            }
        }
        reply.expect("the transcript has a command")
    }

    #[track_caller]
    fn expect_reply(&mut self, pattern: &str) -> Reply {
        let reply = self.recv();
        assert_reply(&reply, pattern, "the pending reply");
        reply
    }

    #[track_caller]
    fn token(&mut self, line: &str) -> i64 {
        self.expect(&format!("{line} => token")).int()
    }

    #[track_caller]
    fn multi(&mut self, lines: &[&str]) -> Vec<Reply> {
        let replies = self.pipeline([&["MULTI"], lines, &["EXEC"]].concat());
        replies[lines.len() + 1].items().to_vec()
    }

    #[track_caller]
    fn script(&mut self, lines: &[&str]) -> Vec<Reply> {
        let quoted = |line: &&str| line.split_whitespace().collect::<Vec<_>>().join("', '");
        let calls: Vec<_> =
            lines.iter().map(|line| format!("redis.pcall('{}')", quoted(line))).collect();
        let source = format!("return {{{}}}", calls.join(", "));
        self.call_args(&[b"EVAL", source.as_bytes(), b"0"]).items().to_vec()
    }

    #[track_caller]
    fn holds(&mut self, key: &str) -> Vec<Hold> {
        let hold = |entry: &Reply| Hold {
            owner: entry.field("owner").text(),
            token: entry.field("token").int(),
            depth: entry.field("depth").int(),
            ttl_ms: entry.field("ttl_ms").int(),
            held_ms: entry.field("held_ms").int(),
        };
        let mut holds: Vec<_> = info_list(self, key, "holders").iter().map(hold).collect();
        holds.sort_by(|a, b| a.owner.cmp(&b.owner));
        holds
    }

    #[track_caller]
    fn waiters(&mut self, key: &str) -> Vec<String> {
        info_list(self, key, "waiters").iter().map(|entry| entry.field("owner").text()).collect()
    }

    #[track_caller]
    fn expect_lock(&mut self, key: &str, holders: &[&str], waiters: &[&str]) {
        let owners: Vec<_> = self.holds(key).into_iter().map(|hold| hold.owner).collect();
        assert_eq!(owners, holders, "the holders of {key}");
        assert_eq!(self.waiters(key), waiters, "the waiters for {key}");
    }

    #[track_caller]
    fn wait_for_waiters(&mut self, key: &str, count: usize) {
        wait_until(&format!("{count} waiters for {key}"), || self.waiters(key).len() == count);
    }

    #[track_caller]
    fn wait_until_gone(&mut self, key: &str) {
        let exists = format!("EXISTS {key}");
        wait_until(&format!("{key} to be free"), || self.call(&exists) == 0);
    }

    #[track_caller]
    fn stat(&mut self, name: &str) -> i64 {
        self.info_int("dlock", &format!("dlock_{name}"))
    }
}

#[track_caller]
fn info_list(conn: &mut Conn, key: &str, list: &str) -> Vec<Reply> {
    match conn.call(&format!("DLOCK.INFO {key} COUNT 1000000")) {
        Reply::Null => Vec::new(),
        info => info.field(list).items().to_vec(),
    }
}

/// The `weight` of each of a lock's `holders` or `waiters`, ordered by owner.
#[track_caller]
pub fn weights(conn: &mut Conn, key: &str, list: &str) -> Vec<i64> {
    let mut entries = info_list(conn, key, list);
    entries.sort_by_key(|entry| entry.field("owner").text());
    entries.iter().map(|entry| entry.field("weight").int()).collect()
}

/// `numkeys` and the keys `k0`, `k1` and so on.
pub fn counted_keys(count: usize) -> String {
    (0..count).fold(count.to_string(), |text, key| text + &format!(" k{key}"))
}

/// A server and a connection to it.
pub fn start() -> (Server, Conn) {
    let server = Server::start();
    let conn = server.conn();
    (server, conn)
}

/// The same for a test that sends many commands on one connection. Each long lease would wait for
/// the disk, so this grace makes them all ordinary.
pub fn start_for_bulk() -> (Server, Conn) {
    let server = Server::builder().config(ALL_LEASES_ORDINARY).start();
    let conn = server.conn();
    (server, conn)
}

pub const ALL_LEASES_ORDINARY: &str = "dlock.failover-grace-ms 86400000";

/// Sends a command on a new connection, and returns that once the server has blocked it.
#[track_caller]
pub fn blocked(server: &Server, line: &str) -> Conn {
    block(server, server.conn(), line)
}

/// As [`blocked`], on a connection that has been prepared.
#[track_caller]
pub fn block(server: &Server, mut conn: Conn, line: &str) -> Conn {
    let describe = format!("CLIENT LIST ID {}", conn.call("CLIENT ID").int());
    conn.send(line);
    let mut observer = server.conn();
    wait_until(&format!("{line} to block"), || {
        let client = observer.call(&describe).text();
        let flags = client.split(' ').find_map(|field| field.strip_prefix("flags="));
        flags.is_some_and(|flags| flags.contains('b'))
    });
    conn
}

/// Closes a connection, and waits until the server has noticed.
#[track_caller]
pub fn close(server: &Server, mut conn: Conn) {
    let describe = format!("CLIENT LIST ID {}", conn.call("CLIENT ID").int());
    drop(conn);
    let mut observer = server.conn();
    wait_until("the connection to close", || observer.call(&describe) == "");
}

/// A subscriber that asserts what is published, in order.
pub struct Messages {
    conn: Conn,
    describe: fn(channel: &str, payload: &str) -> String,
}

impl Messages {
    /// The module's events, as `acquired key`. In a database other than 0 it is `acquired key@3`.
    pub fn events(server: &Server) -> Self {
        Self::subscribe(server, "__keyevent@*__:dlock.*", |channel, key| {
            let rest = channel.trim_start_matches("__keyevent@");
            match rest.split_once("__:dlock.").expect("an event of the module") {
                ("0", event) => format!("{event} {key}"),
                (db, event) => format!("{event} {key}@{db}"),
            }
        })
    }

    /// The payloads on the channels that match `pattern`.
    pub fn on(server: &Server, pattern: &str) -> Self {
        Self::subscribe(server, pattern, |_, payload| payload.to_owned())
    }

    fn subscribe(server: &Server, pattern: &str, describe: fn(&str, &str) -> String) -> Self {
        let mut conn = server.conn();
        conn.expect(&format!("PSUBSCRIBE {pattern}"));
        Self { conn, describe }
    }

    /// Waits for the next message.
    #[track_caller]
    pub fn recv(&mut self) -> String {
        wait_for("a message", || self.read())
    }

    /// Asserts that these come next. More may follow.
    #[track_caller]
    pub fn expect_next(&mut self, expected: &[&str]) {
        for (index, message) in expected.iter().enumerate() {
            assert_eq!(self.recv(), *message, "message {index} of {expected:?}");
        }
    }

    /// Asserts that these come next, and that nothing else has been published.
    #[track_caller]
    pub fn expect(&mut self, expected: &[&str]) {
        self.expect_next(expected);
        assert_eq!(self.drain(), [""; 0], "messages after {expected:?}");
    }

    /// All that has been published so far.
    #[track_caller]
    pub fn drain(&mut self) -> Vec<String> {
        let mut messages = Vec::new();
        // Each round trip is a turn of the server's event loop, in which deferred work can run.
        for _ in 0..3 {
            self.conn.send("PING");
            messages.extend(std::iter::from_fn(|| self.read()));
        }
        messages
    }

    /// `None` for the reply to a `PING`.
    #[track_caller]
    fn read(&mut self) -> Option<String> {
        match self.conn.recv().items() {
            [_, _, channel, payload] => Some((self.describe)(&channel.text(), &payload.text())),
            _ => None,
        }
    }
}

/// Grants, renews and nests without a break for as long as `change` takes.
pub fn under_load<T>(server: &Server, change: impl FnOnce() -> T) -> T {
    let (done, mut observer) = (AtomicBool::new(false), server.conn());
    let before = observer.stat("grants");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut conn = server.conn();
            for _ in (0..100_000).take_while(|_| !done.load(Relaxed)) {
                let key = fastrand::u64(..);
                conn.expect(&format!(
                    "DLOCK.ACQUIRE {key} o 600000 => token
                     DLOCK.RENEW {key} o 900000 => 900000
                     DLOCK.REENTER {key} o => 2"
                ));
            }
        });
        wait_until("the load to start", || observer.stat("grants") > before);
        let result = change();
        done.store(true, Relaxed);
        result
    })
}

/// Takes out of the log the errors that a test expects, which the harness would take for a crash.
pub fn excuse_errors(server: &Server, marks: &[&str]) {
    let log = server.log();
    let kept = log.split_inclusive('\n').filter(|line| !marks.iter().any(|it| line.contains(it)));
    std::fs::write(server.dir().join("log"), String::from_iter(kept)).unwrap();
}

pub fn digest(server: &Server) -> String {
    server.conn().call("DEBUG DIGEST").text()
}
