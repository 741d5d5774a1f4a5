//! What can go wrong, and which of it is worth another try.

use crate::text::inert;
use redis::RedisError;
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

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
    /// The server does not have the DLOCK module.
    NoModule,
    /// The server refused the credentials, or its ACL forbids the command or the key.
    Denied,
    /// The server grants nothing for a while, after a failover or restart.
    Grace,
    /// The server refused for another reason, such as `WRONGTYPE`, `OOM` or `QUEUEFULL`.
    Refused,
    /// The hold has ended: it was broken, it expired or it reached its cap.
    Lost,
    /// The lease ran out before a renewal was confirmed. Treat the lock as lost.
    Unconfirmed,
    /// To wait would close a cycle with the holds that the caller is inside. Release those, and start
    /// again.
    Deadlock,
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

    /// What a null from `MRELEASE` stands for.
    pub(crate) fn key_not_held() -> Self {
        let error = Self::new(ErrorKind::Lost, "NOTHELD the owner does not hold one of the keys");
        Self { code: Some("NOTHELD".into()), ..error }
    }

    pub(crate) fn from_redis(server: impl fmt::Display, error: &RedisError) -> Self {
        if error.is_timeout() {
            return Self::silence(server);
        }
        let detail = error.detail().unwrap_or_default();
        let code = error.code().map(String::from);
        let explained = |kind, words: &str| Self {
            code: code.clone(),
            ..Self::new(kind, format!("{server} {words}"))
        };
        let kind = match error.code() {
            Some("NOAUTH") => return explained(ErrorKind::Denied, "needs a password"),
            Some("ERR") if detail.starts_with("unknown command 'DLOCK.") => {
                let words =
                    "does not have the DLOCK module: start it with `loadmodule libdlock.so`";
                return explained(ErrorKind::NoModule, words);
            }
            Some("ERR") if detail.starts_with("max number of clients") => ErrorKind::Unavailable,
            Some("NOPERM" | "DENIED") => ErrorKind::Denied,
            Some("DEADLOCK") => ErrorKind::Deadlock,
            Some("GRACE") => ErrorKind::Grace,
            Some("NOTHELD") => ErrorKind::Lost,
            Some(
                "ASK" | "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "MOVED"
                | "NOREPLICAS" | "READONLY" | "REDIRECT" | "TRYAGAIN" | "UNBLOCKED",
            )
            | None => ErrorKind::Unavailable,
            Some(_) => ErrorKind::Refused,
        };
        let cause =
            error.code().map_or_else(|| error.to_string(), |code| format!("{code} {detail}"));
        Self { code, ..Self::new(kind, format!("{server}: {}", inert(cause))) }
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Marks a failure that came before the command was sent.
    pub(crate) fn unsent(self) -> Self {
        Self { was_unsent: true, ..self }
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

    pub(crate) fn is_broken_connection(&self) -> bool {
        self.spoils_connection() && !self.is_silence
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

    /// Whether the command may have been carried out all the same.
    pub(crate) fn leaves_doubt(&self) -> bool {
        self.is_transient() && self.code.is_none() && !self.was_unsent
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
