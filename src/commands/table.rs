//! All that the server is told about each command: `COMMAND DOCS`, flags, key specs and ACLs.

use super::{acquire, cancel, check, grace, info, internal, reenter, release, renew};
use crate::ffi::ArgKind::{Block, Flag, Integer, Key, OneOf, Text};
use crate::ffi::{Arg, ArgKind, CommandSpec, Keys, Runner};
use crate::server::{APPLY, PROBE};
use std::ffi::CStr;

const fn value(name: &'static CStr, kind: ArgKind) -> Arg {
    Arg { name, kind, token: None, optional: false }
}

const fn after(token: &'static CStr, name: &'static CStr, kind: ArgKind) -> Arg {
    Arg { token: Some(token), ..value(name, kind) }
}

const fn optional(arg: Arg) -> Arg {
    Arg { optional: true, ..arg }
}

const KEY: Arg = value(c"key", Key);
const OWNER: Arg = value(c"owner", Text);
const LEASE: Arg = value(c"lease-ms", Integer);
const TOKEN: Arg = optional(after(c"TOKEN", c"token", Integer));
const DEPTH: Arg = optional(after(c"DEPTH", c"depth", Integer));
const AUTORENEW: Arg = optional(after(c"AUTORENEW", c"autorenew", Flag));
const SHARED: &[Arg] =
    &[after(c"SHARED", c"shared", Flag), optional(after(c"LIMIT", c"limit", Integer))];
const QUEUE: &[Arg] = &[value(c"queue-ms", Integer), value(c"channel", Text)];
const WAITING: &[Arg] =
    &[after(c"WAIT", c"wait-ms", Integer), after(c"QUEUE", c"queue", Block(QUEUE))];
const WATCHDOG: &[Arg] = &[after(c"MAXHOLD", c"maxhold-ms", Integer), AUTORENEW];

const LOG_N: &CStr = c"O(log N), where N is the number of holders and waiters";

/// `RELEASE`, which is also the pattern for the other commands that write.
const WRITE: CommandSpec = CommandSpec {
    name: c"dlock.release",
    runner: Runner::of::<release::Release>(),
    flags: c"write fast",
    categories: "write fast",
    keys: Keys::UpdateOne,
    arity: -3,
    summary:
        c"Leaves one level of a hold, and ends the hold with the last. Returns the depth left.",
    complexity: LOG_N,
    since: c"0.1.0",
    args: &[KEY, OWNER, TOKEN, DEPTH],
    subcommands: &[],
};

/// `GRACE GET`, which is also the pattern for the other commands that have no key.
const KEYLESS: CommandSpec = CommandSpec {
    name: c"get",
    runner: Runner::of::<grace::Get>(),
    flags: c"fast allow-loading allow-stale",
    categories: "fast",
    keys: Keys::None,
    arity: 2,
    summary: c"Returns how long the grace still runs, and why.",
    complexity: c"O(1)",
    since: c"0.2.0",
    args: &[],
    subcommands: &[],
};

pub const TABLE: &[CommandSpec] = &[
    CommandSpec {
        name: c"dlock.acquire",
        runner: Runner::of::<acquire::Acquire>(),
        flags: c"write deny-oom fast blocking",
        categories: "write fast blocking",
        arity: -4,
        summary: c"Takes a lock for a lease, waiting in turn if asked. Returns a fencing token, or null if the lock is busy. The owner * makes the server choose one.",
        args: &[
            KEY,
            OWNER,
            LEASE,
            optional(value(c"mode", Block(SHARED))),
            optional(value(c"waiting", OneOf(WAITING))),
            optional(value(c"watchdog", Block(WATCHDOG))),
            optional(after(c"IDEMPOTENT", c"idempotent", Flag)),
        ],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.reenter",
        runner: Runner::of::<reenter::Reenter>(),
        summary: c"Nests one level deeper in a hold and extends its lease. Returns the new depth.",
        args: &[KEY, OWNER, optional(after(c"LEASE", c"lease-ms", Integer)), TOKEN, DEPTH],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.renew",
        runner: Runner::of::<renew::Renew>(),
        arity: -4,
        summary: c"Extends the lease of a hold. Returns the milliseconds left.",
        args: &[KEY, OWNER, LEASE, TOKEN, AUTORENEW],
        ..WRITE
    },
    WRITE,
    CommandSpec {
        name: c"dlock.cancel",
        runner: Runner::of::<cancel::Cancel>(),
        arity: 3,
        summary: c"Gives up a place in a lock's queue. Returns 1 if the owner had one.",
        args: &[KEY, OWNER],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.check",
        runner: Runner::of::<check::Check>(),
        flags: c"readonly fast",
        categories: "read fast",
        keys: Keys::ReadOne,
        summary: c"Fails unless the owner holds the lock. Returns the milliseconds left.",
        args: &[KEY, OWNER, TOKEN],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.info",
        runner: Runner::of::<info::Info>(),
        flags: c"readonly",
        categories: "read slow",
        keys: Keys::ReadOne,
        arity: -2,
        summary: c"Describes a lock's holders and waiters. Returns null if it has none.",
        complexity: c"O(M log N), where M is COUNT and N is the number of holders and waiters",
        args: &[KEY, optional(after(c"COUNT", c"count", Integer))],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.grace",
        runner: Runner::NONE,
        flags: c"",
        categories: "slow",
        arity: -2,
        summary: c"Shows or ends the time after a failover or restart in which nothing is granted.",
        subcommands: &[
            KEYLESS,
            CommandSpec {
                name: c"end",
                runner: Runner::of::<grace::End>(),
                flags: c"admin deny-script allow-stale",
                categories: "admin dangerous slow",
                summary: c"Ends the grace, which is safe only if no hold was lost. Returns the milliseconds cut.",
                ..KEYLESS
            },
        ],
        ..KEYLESS
    },
    CommandSpec {
        name: APPLY,
        runner: Runner::of::<internal::Apply>(),
        arity: 3,
        summary: c"An internal command that carries holds to replicas and the AOF.",
        args: &[KEY, value(c"record", Text)],
        ..WRITE
    },
    CommandSpec {
        name: PROBE,
        runner: Runner::of::<internal::Probe>(),
        flags: c"write fast no-monitor no-slowlog no-mandatory-keys",
        arity: -1,
        summary: c"An internal command with which the module learns whether it may write.",
        complexity: c"O(1)",
        args: &[optional(KEY)],
        ..WRITE
    },
];
