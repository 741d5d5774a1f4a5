"""The errors, and which of them each reply of the server or error of a library becomes."""

from typing import Any

from ._library import classes


def _of_every_library(name: str) -> Any:
    return type(name, classes("exceptions", name), {})


_RedisError: Any = _of_every_library("RedisError")
_ResponseError: Any = _of_every_library("ResponseError")
_ConnectionError: Any = _of_every_library("ConnectionError")


class LockBusy(Exception):
    """The lock was not granted in time."""


class LockGrace(LockBusy):
    """The server grants nothing for now, after a failover or a restart."""


class LockDeadlock(LockBusy, _ResponseError):
    """To wait would close a cycle. Leave the outer locks and start again."""


class LockLost(_ResponseError):
    """The hold has ended, or could not be renewed in time. The text starts with NOTHELD."""


class LockUnavailable(_ConnectionError):
    """The server did not answer in time, or takes no writes."""


class LockDenied(_RedisError):
    """The password is wrong or missing, or an ACL forbids the command or the key."""


class LockRefused(_ResponseError):
    """The server refused for another reason, such as WRONGTYPE or OOM."""


class NoModule(_ResponseError):
    """The server does not have DLOCK, or has an older release."""


LIBRARY_ERRORS = classes("exceptions", "RedisError") + classes(
    "exceptions", "RedisClusterException"
)
ERROR_REPLIES = classes("exceptions", "ResponseError")

_TEMPORARY = (
    *("READONLY", "NOREPLICAS", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "LOADING", "BUSY"),
    *("MOVED", "ASK", "UNBLOCKED", "MISCONF", "NOSESSION", "TOOMANY"),
)
_KINDS: dict[str, type[Exception]] = {
    "TIMEOUT": LockBusy,
    "CANCELLED": LockBusy,
    "GRACE": LockGrace,
    "DEADLOCK": LockDeadlock,
    "NOTHELD": LockLost,
    **dict.fromkeys(("NOAUTH", "WRONGPASS", "NOPERM"), LockDenied),
    **dict.fromkeys(_TEMPORARY, LockUnavailable),
}
# The libraries cut the code off the replies for which they have a class.
_CODES = {
    "AuthenticationError": "NOAUTH",
    "AuthorizationError": "NOAUTH",
    "NoPermissionError": "NOPERM",
    "OutOfMemoryError": "OOM",
    "ReadOnlyError": "READONLY",
    "TryAgainError": "TRYAGAIN",
    "ClusterDownError": "CLUSTERDOWN",
    "MasterDownError": "MASTERDOWN",
    "MovedError": "MOVED",
    "AskError": "ASK",
}
_NO_MODULE = ("unknown command 'DLOCK.", "syntax error: unknown option 'SESSION'")


class Failure(Exception):
    """A command has failed. `code` is the first word of the server's answer, if it gave one."""

    def __init__(self, kind: type[Exception], text: str, code: str = "") -> None:
        super().__init__(text)
        self.kind, self.code = kind, code

    @property
    def is_temporary(self) -> bool:
        return self.kind is LockUnavailable

    @property
    def ends_hold(self) -> bool:
        return self.code in ("NOTHELD", "WRONGTYPE")

    def about(self, name: str) -> Exception:
        """The error for the user. Its text is escaped, because a server can quote a key in it."""
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{self} (lock {name})")
        return self.kind(text)


def unavailable(text: str) -> Failure:
    return Failure(LockUnavailable, text)


def no_answer() -> Failure:
    return unavailable("The server did not answer in time.")


def loss(reason: str) -> Failure:
    return Failure(LockLost, f"NOTHELD {reason.removeprefix('NOTHELD ')}", "NOTHELD")


def refusal(reply: str) -> Failure:
    """For an error reply, or the status of an outcome."""
    code = reply.partition(" ")[0]
    if reply.removeprefix("ERR ").startswith(_NO_MODULE):
        return Failure(NoModule, "The server needs the DLOCK module, 0.3.0 or later.", "ERR")
    return Failure(_KINDS.get(code, LockRefused), reply, code)


def classify(error: BaseException) -> Failure:
    """For whatever a library raises."""
    # A cluster client wraps the error that kept it from learning the slots.
    for each in (error, error.__cause__):
        if code := _CODES.get(type(each).__name__):
            return refusal(f"{code} {str(each).removeprefix(code).lstrip()}")
    if isinstance(error, ERROR_REPLIES):
        return refusal(str(error))
    return unavailable(str(error) or type(error).__name__)
