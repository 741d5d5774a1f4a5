//! Counting a server's instructions: the one measure of speed that a busy machine does not disturb.

use dlock_harness::{Builder, Conn, Server};
use std::fs;

/// `ECHO` makes callgrind write out and reset its counts, so start-up is not among them.
/// Nor is the cron: it goes by the clock, so its share would grow with callgrind's slowness.
pub fn around(builder: Builder) -> Builder {
    builder.config("hz 1").wrapper(&[
        "valgrind",
        "--tool=callgrind",
        "--vgdb=no",
        "--dump-before=echoCommand",
        "--toggle-collect=serverCron",
        "--collect-atstart=yes",
        "--callgrind-out-file=callgrind.%p",
    ])
}

/// One for each server, since it counts that server's profiles.
pub struct Counter<'a> {
    server: &'a Server,
    conn: Conn,
    dumps: usize,
}

pub struct Profile(pub String);

impl<'a> Counter<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, conn: server.conn(), dumps: 0 }
    }

    pub fn profile(&mut self, work: impl FnOnce()) -> Profile {
        self.conn.call("ECHO dump");
        work();
        self.conn.call("ECHO dump");
        self.dumps += 2;
        let name = format!("callgrind.{}.{}", self.server.pid(), self.dumps);
        let text = fs::read_to_string(self.server.dir().join(name));
        Profile(text.expect("callgrind's profile, which needs the symbol echoCommand"))
    }
}

impl Profile {
    pub fn total(&self) -> f64 {
        let mut totals = self.0.lines().filter_map(|line| line.strip_prefix("totals:"));
        totals.find_map(|it| it.trim().parse().ok()).expect("a total in callgrind's profile")
    }
}
