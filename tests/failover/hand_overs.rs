//! Each way in which one command ends a hold and starts another.

use crate::support::Checks;
use dlock_harness::Conn;

pub struct HandOver {
    pub key: &'static str,
    pub setup: &'static str,
    /// Sent in one write, so that the timer cannot come between them.
    pub lines: &'static [&'static str],
    pub holders: &'static [&'static str],
}

pub const ALL: [HandOver; 6] = [
    HandOver {
        key: "exclusive",
        setup: "DLOCK.ACQUIRE exclusive a 600000 => token
                DLOCK.ACQUIRE exclusive b 600000 QUEUE 600000 ch => null",
        lines: &["DLOCK.RELEASE exclusive a"],
        holders: &["b"],
    },
    HandOver {
        key: "to-readers",
        setup: "DLOCK.ACQUIRE to-readers a 600000 => token
                DLOCK.ACQUIRE to-readers b 600000 SHARED QUEUE 600000 ch => null
                DLOCK.ACQUIRE to-readers c 600000 SHARED QUEUE 600000 ch => null
                DLOCK.ACQUIRE to-readers d 600000 SHARED QUEUE 600000 ch => null",
        lines: &["DLOCK.RELEASE to-readers a"],
        holders: &["b", "c", "d"],
    },
    HandOver {
        key: "to-writer",
        setup: "DLOCK.ACQUIRE to-writer a 600000 SHARED => token
                DLOCK.ACQUIRE to-writer b 600000 QUEUE 600000 ch => null",
        lines: &["DLOCK.RELEASE to-writer a"],
        holders: &["b"],
    },
    HandOver {
        key: "semaphore",
        setup: "DLOCK.ACQUIRE semaphore a 600000 SHARED LIMIT 2 => token
                DLOCK.ACQUIRE semaphore b 600000 SHARED LIMIT 2 => token
                DLOCK.ACQUIRE semaphore c 600000 SHARED LIMIT 2 QUEUE 600000 ch => null",
        lines: &["DLOCK.RELEASE semaphore a"],
        holders: &["b", "c"],
    },
    HandOver {
        key: "run-out",
        // The first ordinary lease waits for the disk, and the timer would come between.
        setup: "DLOCK.ACQUIRE run-out a 1000 => token\nDLOCK.RELEASE run-out a => 0",
        lines: &["DLOCK.ACQUIRE run-out a 1", "DEBUG SLEEP 0.01", "DLOCK.ACQUIRE run-out b 600000"],
        holders: &["b"],
    },
    HandOver {
        key: "run-out-reader",
        setup: "DLOCK.ACQUIRE run-out-reader b 600000 SHARED => token",
        lines: &[
            "DLOCK.ACQUIRE run-out-reader a 1 SHARED",
            "DEBUG SLEEP 0.01",
            "DLOCK.ACQUIRE run-out-reader c 600000 SHARED",
        ],
        holders: &["b", "c"],
    },
];

/// Runs them all, and returns their keys.
#[track_caller]
pub fn run(conn: &mut Conn) -> Vec<&'static str> {
    for case in &ALL {
        conn.expect(case.setup);
        conn.pipeline(case.lines);
        conn.expect_lock(case.key, case.holders, &[]);
    }
    ALL.iter().map(|case| case.key).collect()
}
