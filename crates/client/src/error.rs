//! What can go wrong, and which of it is worth another try.

use crate::text::inert;
use redis::RedisError;
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

const NO_MODULE: [&str; 2] = ["unknown command 'DLOCK.", "syntax error: unknown option 'SESSION'"];

/// A failure, with a one-line message that names its cause and never shows a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    code: Option<String>,
    was_unsent: bool,
    is_silence: bool,
    /// How many addresses there are to try, if none of them has ever answered.
    untried: Option<usize>,
}

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL or a setting is wrong.
    Invalid,
    /// The server did not answer in time, takes no writes for now, or has too few replicas.
    Unavailable,
    /// The server does not have the DLOCK module, or has a release before 0.3.0.
    NoModule,
    /// The server refused the credentials, or its ACL forbids the command or the key.
    Denied,
    /// The server grants nothing for a while, after a failover or restart.
    Grace,
    /// The server refused for another reason, such as `WRONGTYPE`, `OOM` or `QUEUEFULL`.
    Refused,
    /// The hold has ended: it was revoked or deleted, it expired or it reached its cap.
    Lost,
    /// The lease ran out before a renewal was confirmed. Treat the lock as lost.
    Unconfirmed,
    /// To wait would close a cycle with the holds that the caller is inside. Release those, and start
    /// again.
    Deadlock,
    /// Others have the lock. Only [`Lock::require_within`](crate::Lock::require_within) makes an
    /// error of that.
    Busy,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message, code: None, was_unsent: false, is_silence: false, untried: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn silence(server: impl fmt::Display) -> Self {
        let message = format!("{server} did not answer in time");
        Self { is_silence: true, ..Self::new(ErrorKind::Unavailable, message) }
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// For a lock that is busy with no word of who has it.
    pub(crate) fn busy() -> Self {
        Self { code: Some("TIMEOUT".into()), ..Self::refused("the lock is busy") }
    }

    pub(crate) fn capped() -> Self {
        Self::new(ErrorKind::Lost, "the lock is lost: it has reached its maximum hold")
    }

    pub(crate) fn let_go() -> Self {
        Self::new(ErrorKind::Lost, "the hold has been detached")
    }

    pub(crate) fn from_redis(server: impl fmt::Display, error: &RedisError) -> Self {
        match (error.code(), error.detail().unwrap_or_default()) {
            _ if error.is_timeout() => Self::silence(server),
            (Some(code), detail) => Self::from_reply(server, &format!("{code} {detail}")),
            (None, _) => Self::unavailable(format!("{server}: {}", inert(error.to_string()))),
        }
    }

    /// For an error reply, or for the status of an outcome.
    pub(crate) fn from_reply(server: impl fmt::Display, reply: &str) -> Self {
        let (code, detail) = reply.split_once(' ').unwrap_or((reply, ""));
        let explained = |kind, words: &str| Self {
            code: Some(code.into()),
            ..Self::new(kind, format!("{server}{words}"))
        };
        let kind = match code {
            "NOAUTH" => return explained(ErrorKind::Denied, " needs a password"),
            "ERR" if NO_MODULE.iter().any(|start| detail.starts_with(start)) => {
                let words = " does not have the DLOCK module, 0.3.0 or later: \
                             start it with `loadmodule libdlock.so`";
                return explained(ErrorKind::NoModule, words);
            }
            "ERR" if detail.starts_with("max number of clients") => ErrorKind::Unavailable,
            "NOPERM" | "DENIED" | "WRONGPASS" => ErrorKind::Denied,
            "DEADLOCK" => ErrorKind::Deadlock,
            "GRACE" => ErrorKind::Grace,
            "NOTHELD" => ErrorKind::Lost,
            "ASK" | "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "MOVED"
            | "NOREPLICAS" | "NOSESSION" | "READONLY" | "REDIRECT" | "TOOMANY" | "TRYAGAIN"
            | "UNBLOCKED" => ErrorKind::Unavailable,
            _ => ErrorKind::Refused,
        };
        explained(kind, &format!(": {}", inert(reply)))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Marks a failure that came before the command was sent.
    pub(crate) fn unsent(self) -> Self {
        Self { was_unsent: true, ..self }
    }

    /// Passes the failure of a poll on to a request, which the server has not answered by that.
    pub(crate) fn unanswered(self) -> Self {
        Self { code: None, was_unsent: false, ..self }
    }

    /// Marks a failure of a deployment with this many addresses, none of which has ever answered.
    pub(crate) fn never_answered(self, addresses: usize) -> Self {
        Self { untried: Some(addresses), ..self }
    }

    /// What a holder is told of a server's denial.
    pub(crate) fn into_loss(self) -> Self {
        Self::new(ErrorKind::Lost, format!("the lock is lost: {self}"))
    }

    /// A server that waits for its replicas refuses slowly, so a silence may only be the same
    /// refusal, cut off by the deadline.
    pub(crate) fn or_earlier(self, earlier: Option<Self>) -> Self {
        earlier.filter(|earlier| self.is_silence && earlier.is_postponement()).unwrap_or(self)
    }

    /// The first word of the server's reply, if this is one.
    pub(crate) fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// Whether this is a reply with that code and those words.
    pub(crate) fn says(&self, code: &str, words: &str) -> bool {
        self.code() == Some(code) && self.message.contains(words)
    }

    /// Whether trying again may help, now or after a grace.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_transient() || self.kind == ErrorKind::Grace
    }

    /// An address that has never worked is more likely wrong than in trouble.
    pub(crate) fn is_hopeless_after(&self, failures: usize) -> bool {
        self.untried.is_some_and(|addresses| failures > addresses)
    }

    pub(crate) fn is_silence(&self) -> bool {
        self.is_silence
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.code(), Some("TIMEOUT" | "CANCELLED"))
    }

    /// Whether the next attempt needs a new connection. After `READONLY` the address may lead to the
    /// new primary, but only for a new one. A server at `maxclients` says `ERR` and hangs up.
    pub(crate) fn spoils_connection(&self) -> bool {
        self.is_transient() && matches!(self.code(), None | Some("READONLY" | "ERR"))
    }

    /// Whether trying again at once may help.
    pub(crate) fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    /// Whether a live server promises nothing for now: it is in a grace, or short of replicas.
    pub(crate) fn is_postponement(&self) -> bool {
        matches!(self.code(), Some("GRACE" | "NOREPLICAS"))
    }

    /// Whether an acquire may have left something all the same. A revoked grant keeps its lock.
    pub(crate) fn leaves_doubt(&self) -> bool {
        !self.was_unsent && matches!(self.code(), None | Some("NOTHELD"))
    }

    /// Whether this reply to a command on a hold shows that the hold is gone.
    pub(crate) fn ends_hold(&self) -> bool {
        matches!(self.code(), Some("NOTHELD" | "WRONGTYPE"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
