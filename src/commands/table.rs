//! All that the server is told about each command: `COMMAND DOCS`, flags, key specs and ACLs.

use super::keys::Counted;
use super::{
    abandon, acquire, cancel, check, contended, doctor, downgrade, grace, help, info, internal,
    log, poll, reenter, release, renew, revoke,
};
use crate::ffi::ArgKind::{Block, Flag, Integer, Key, OneOf, Text};
use crate::ffi::{Arg, ArgKind, Call, Command, CommandSpec, Keys, Runner};
use crate::server::{APPLY, HEARTBEAT, MAPPLY, PROBE};
use dlock_core::Refusal;
use std::ffi::CStr;

const fn value(name: &'static CStr, kind: ArgKind) -> Arg {
    Arg { name, kind, token: None, optional: false, repeats: false }
}

const fn after(token: &'static CStr, name: &'static CStr, kind: ArgKind) -> Arg {
    Arg { token: Some(token), ..value(name, kind) }
}

const fn optional(arg: Arg) -> Arg {
    Arg { optional: true, ..arg }
}

const fn repeated(arg: Arg) -> Arg {
    Arg { repeats: true, ..arg }
}

const NUMKEYS: Arg = value(c"numkeys", Integer);
const KEYS: Arg = repeated(KEY);
const KEY: Arg = value(c"key", Key);
const OWNER: Arg = value(c"owner", Text);
const LEASE: Arg = value(c"lease-ms", Integer);
const TOKEN: Arg = optional(after(c"TOKEN", c"token", Integer));
const COUNT: Arg = optional(after(c"COUNT", c"count", Integer));
const DEPTH: Arg = optional(after(c"DEPTH", c"depth", Integer));
const AUTORENEW: Arg = optional(after(c"AUTORENEW", c"autorenew", Flag));
const LIMIT: &[Arg] =
    &[after(c"LIMIT", c"limit", Integer), optional(after(c"WEIGHT", c"weight", Integer))];
const SHARED: &[Arg] =
    &[after(c"SHARED", c"shared", Flag), optional(value(c"semaphore", Block(LIMIT)))];
const HOLDING: &[Arg] = &[value(c"count", Integer), repeated(value(c"token", Integer))];
const QUEUE: &[Arg] = &[value(c"queue-ms", Integer), value(c"channel", Text)];
const WAITING: &[Arg] =
    &[after(c"WAIT", c"wait-ms", Integer), after(c"QUEUE", c"queue", Block(QUEUE))];
const WATCHDOG: &[Arg] = &[after(c"MAXHOLD", c"maxhold-ms", Integer), AUTORENEW];

const SESSION: Arg = optional(after(
    c"SESSION",
    c"session",
    Block(&[value(c"name", Text), value(c"number", Integer)]),
));

const RECORD: Arg = value(c"record", Text);

/// These arguments, and then the options of `ACQUIRE`.
macro_rules! acquire_args {
    ($($keys:expr),+) => {
        &[
            $($keys),+,
            OWNER,
            LEASE,
            optional(value(c"mode", Block(SHARED))),
            optional(value(c"waiting", OneOf(WAITING))),
            optional(after(c"KEEP", c"keep-ms", Integer)),
            optional(after(c"MINHOLD", c"minhold-ms", Integer)),
            optional(value(c"watchdog", Block(WATCHDOG))),
            optional(after(c"HOLDING", c"holding", Block(HOLDING))),
            optional(after(c"IDEMPOTENT", c"idempotent", Flag)),
            SESSION,
        ]
    };
}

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

/// `MRELEASE`, which is also the pattern for the other commands that have several keys.
const WRITE_ALL: CommandSpec = CommandSpec {
    name: c"dlock.mrelease",
    runner: Runner::of::<Counted<release::Release>>(),
    flags: c"write getkeys-api",
    categories: "write slow",
    keys: Keys::UpdateCounted,
    arity: -4,
    summary:
        c"Releases whichever of the locks the owner holds. Returns the depth left on each, or null.",
    complexity:
        c"O(K log N), where K is the number of keys and N is the number of holders and waiters",
    since: c"0.2.0",
    args: &[NUMKEYS, KEYS, OWNER, TOKEN, DEPTH],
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

/// `LOG LEN`, which is also the pattern for the other commands that show more than one's own keys.
const ADMIN: CommandSpec = CommandSpec {
    name: c"len",
    runner: Runner::of::<log::Len>(),
    flags: c"admin allow-loading allow-stale",
    categories: "admin dangerous slow",
    summary: c"Returns the number of incidents in the log.",
    ..KEYLESS
};

const CONTAINER: CommandSpec =
    CommandSpec { runner: Runner::NONE, flags: c"", categories: "slow", arity: -2, ..KEYLESS };

/// `DLOCK.HELP`. It is here because it both reads the table and stands in it.
struct Help;

impl Command for Help {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let lines = help::lines(PUBLIC);
        call.context.reply_array(lines.len());
        lines.iter().for_each(|line| call.context.reply_status(line));
        Ok(())
    }
}

pub const PUBLIC: &[CommandSpec] = &[
    CommandSpec {
        name: c"dlock.acquire",
        runner: Runner::of::<acquire::Acquire>(),
        flags: c"write deny-oom fast blocking",
        categories: "write fast blocking",
        arity: -4,
        summary: c"Takes a lock for a lease, waiting in turn if asked. Returns a fencing token, or null if the lock is busy. The owner * makes the server choose one.",
        args: acquire_args!(KEY),
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.reenter",
        runner: Runner::of::<reenter::Reenter>(),
        summary: c"Nests one level deeper in a hold and extends its lease. Returns the new depth.",
        args: &[KEY, OWNER, optional(after(c"LEASE", c"lease-ms", Integer)), TOKEN, DEPTH, SESSION],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.renew",
        runner: Runner::of::<renew::Renew>(),
        arity: -4,
        summary: c"Extends the lease of a hold. Returns the milliseconds left.",
        args: &[KEY, OWNER, LEASE, TOKEN, AUTORENEW, SESSION],
        ..WRITE
    },
    WRITE,
    CommandSpec {
        name: c"dlock.macquire",
        runner: Runner::of::<Counted<acquire::Acquire>>(),
        flags: c"write deny-oom blocking getkeys-api",
        categories: "write slow blocking",
        arity: -5,
        summary: c"Takes several locks, all or none, under one fencing token. Replies as DLOCK.ACQUIRE does.",
        args: acquire_args!(NUMKEYS, KEYS),
        ..WRITE_ALL
    },
    CommandSpec {
        name: c"dlock.mrenew",
        runner: Runner::of::<Counted<renew::Renew>>(),
        arity: -5,
        summary: c"Extends the leases of several holds, all or none. Returns the least milliseconds left.",
        args: &[NUMKEYS, KEYS, OWNER, LEASE, TOKEN, AUTORENEW, SESSION],
        ..WRITE_ALL
    },
    WRITE_ALL,
    CommandSpec {
        name: c"dlock.downgrade",
        runner: Runner::of::<downgrade::Downgrade>(),
        summary: c"Makes an exclusive hold shared, with no gap. Returns the milliseconds left.",
        since: c"0.2.0",
        args: &[KEY, OWNER, TOKEN, SESSION],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.cancel",
        runner: Runner::of::<cancel::Cancel>(),
        arity: 3,
        summary: c"Gives up a place in a lock's queue. Returns 1 if the owner had one.",
        args: &[KEY, OWNER],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.abandon",
        runner: Runner::of::<abandon::Abandon>(),
        arity: 3,
        summary: c"Ends an owner's wait or hold, and refuses that owner for a minute. Returns 1 if it had either.",
        since: c"0.3.0",
        args: &[KEY, OWNER],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.mabandon",
        runner: Runner::of::<Counted<abandon::Abandon>>(),
        summary: c"Does what DLOCK.ABANDON does, on several keys.",
        since: c"0.3.0",
        args: &[NUMKEYS, KEYS, OWNER],
        ..WRITE_ALL
    },
    CommandSpec {
        name: c"dlock.poll",
        runner: Runner::of::<poll::Poll>(),
        // Neither write, which a pause would hold up, nor readonly, which clients send to replicas.
        flags: c"blocking deny-script",
        categories: "read slow blocking",
        keys: Keys::ReadOne,
        arity: 5,
        summary: c"Keeps a session alive, and waits for its outcomes. Returns a cursor and those outcomes.",
        complexity: c"O(M log N), where M is the number of outcomes returned",
        since: c"0.3.0",
        args: &[KEY, value(c"name", Text), value(c"cursor", Integer), value(c"wait-ms", Integer)],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.revoke",
        runner: Runner::of::<revoke::Revoke>(),
        flags: c"write admin",
        categories: "write admin dangerous slow",
        arity: -2,
        summary: c"Breaks a lock safely: its holds get no more time. Returns the milliseconds until it is free, or null.",
        complexity: c"O(M log N), where M is the number of holds revoked",
        since: c"0.3.0",
        args: &[KEY, TOKEN],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.check",
        runner: Runner::of::<check::Check>(),
        flags: c"readonly fast",
        categories: "read fast",
        keys: Keys::ReadOne,
        summary: c"Fails unless the owner holds the lock. Returns the milliseconds left.",
        args: &[KEY, OWNER, TOKEN, SESSION],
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
        args: &[KEY, COUNT],
        ..WRITE
    },
    CommandSpec {
        name: c"dlock.grace",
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
        ..CONTAINER
    },
    CommandSpec {
        name: c"dlock.contended",
        runner: Runner::of::<contended::Contended>(),
        arity: -1,
        summary: c"Lists the locks that have waiters, longest wait first.",
        complexity: c"O(M log N), where M is COUNT and N is the number of waiters",
        args: &[COUNT],
        ..ADMIN
    },
    CommandSpec {
        name: c"dlock.log",
        summary: c"Shows or clears the latest incidents, such as expired leases and deadlocks.",
        subcommands: &[
            CommandSpec {
                name: c"get",
                runner: Runner::of::<log::Get>(),
                arity: -2,
                summary: c"Returns the latest incidents, newest first: 10 by default, and all for -1.",
                complexity: c"O(N), where N is the number of incidents returned",
                args: &[optional(value(c"count", Integer))],
                ..ADMIN
            },
            ADMIN,
            CommandSpec {
                name: c"reset",
                runner: Runner::of::<log::Reset>(),
                summary: c"Clears the log of incidents.",
                complexity: c"O(N), where N is the number of incidents in the log",
                ..ADMIN
            },
        ],
        ..CONTAINER
    },
    CommandSpec {
        name: c"dlock.doctor",
        runner: Runner::of::<doctor::Doctor>(),
        arity: 1,
        summary: c"Says what this server's settings leave unsafe, and how to cure it.",
        ..ADMIN
    },
    CommandSpec {
        name: c"dlock.help",
        runner: Runner::of::<Help>(),
        arity: 1,
        summary: c"Lists the commands of DLOCK.",
        ..KEYLESS
    },
];

pub const INTERNAL: &[CommandSpec] = &[
    CommandSpec {
        name: APPLY,
        runner: Runner::of::<internal::Apply>(),
        arity: 3,
        summary: c"An internal command that carries holds to replicas and the AOF.",
        args: &[KEY, RECORD],
        ..WRITE
    },
    CommandSpec {
        name: MAPPLY,
        runner: Runner::of::<internal::Apply>(),
        flags: c"write",
        keys: Keys::UpdatePairs,
        arity: -3,
        summary: c"An internal command that carries holds on several keys to replicas and the AOF.",
        args: &[repeated(value(c"change", Block(&[KEY, RECORD])))],
        ..WRITE_ALL
    },
    CommandSpec {
        name: HEARTBEAT,
        runner: Runner::of::<internal::Heartbeat>(),
        flags: c"fast allow-stale no-monitor no-slowlog",
        summary: c"An internal command that prepares replicas for a promotion.",
        since: c"0.3.0",
        args: &[RECORD],
        ..KEYLESS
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
