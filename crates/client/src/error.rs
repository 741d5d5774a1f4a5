//! What can go wrong, and which of it is worth another try.

use crate::text::inert;
use redis::RedisError;
use std::fmt;

/// A failure, with a one-line message that names its cause and never shows a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    code: Option<String>,
    was_unsent: bool,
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
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, was_unsent: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn silence(server: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, format!("{server} did not answer in time"))
    }

    pub(crate) fn from_redis(server: impl fmt::Display, error: &RedisError) -> Self {
        if error.is_timeout() {
            return Self::silence(server);
        }
        let detail = error.detail().unwrap_or_default();
        let kind = match error.code() {
            // The server's own words could quote the arguments of AUTH.
            _ if error.kind() == redis::ErrorKind::AuthenticationFailed => {
                let message = format!("{server} refused the user name or password");
                return Self::new(ErrorKind::Denied, message);
            }
            Some("NOAUTH") => {
                return Self::new(ErrorKind::Denied, format!("{server} needs a password"));
            }
            Some("ERR") if detail.starts_with("unknown command 'DLOCK.") => {
                let message = format!(
                    "{server} does not have the DLOCK module: start it with `loadmodule libdlock.so`"
                );
                return Self::new(ErrorKind::NoModule, message);
            }
            Some("ERR") if detail.starts_with("max number of clients") => ErrorKind::Unavailable,
            Some("NOPERM" | "DENIED") => ErrorKind::Denied,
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
        let message = format!("{server}: {}", inert(cause));
        let code = error.code().map(String::from);
        Self { kind, message, code, was_unsent: error.is_connection_refusal() }
    }

    /// The first word of the server's reply, if this is one.
    pub(crate) fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// Whether trying again may help.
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
