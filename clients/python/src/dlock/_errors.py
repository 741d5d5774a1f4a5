"""The errors, and which of them each error of redis-py becomes."""

from typing import Any

from redis import exceptions


class LockBusy(Exception):
    """The lock was not granted in time."""


class LockGrace(LockBusy):
    """The server grants nothing for now, after a failover or a restart."""


class LockDeadlock(LockBusy, exceptions.ResponseError):
    """To wait would close a cycle. Leave the outer locks and start again."""


class LockLost(exceptions.ResponseError):
    """The hold has ended, or could not be renewed in time. The text starts with NOTHELD."""


class LockUnavailable(exceptions.ConnectionError):
    """The server did not answer in time, or takes no writes."""


class LockDenied(exceptions.RedisError):
    """The password is wrong or missing, or an ACL forbids the command or the key."""


class LockRefused(exceptions.ResponseError):
    """The server refused for another reason, such as WRONGTYPE or OOM."""


class NoModule(exceptions.ResponseError):
    """The server does not have DLOCK."""


# What a command can fail with. Anything else, such as a key of the wrong type, is a bug.
FAILURES = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ResponseError,
    exceptions.InvalidResponse,
)

_KINDS: dict[str, type[Exception]] = {
    "GRACE": LockGrace,
    "DEADLOCK": LockDeadlock,
    "NOTHELD": LockLost,
    "NOPERM": LockDenied,
    "READONLY": LockUnavailable,
    "NOREPLICAS": LockUnavailable,
    "TRYAGAIN": LockUnavailable,
    "CLUSTERDOWN": LockUnavailable,
    "MASTERDOWN": LockUnavailable,
    "MOVED": LockUnavailable,
    "ASK": LockUnavailable,
    "BUSY": LockUnavailable,
    "MISCONF": LockUnavailable,
    "UNBLOCKED": LockUnavailable,
}

# A handler for one of these also catches the error that we raise in its place.
_PRESERVED = (
    exceptions.AuthenticationError,
    exceptions.NoPermissionError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.BusyLoadingError,
    exceptions.TimeoutError,
    exceptions.ResponseError,
)
_combined: dict[tuple[type[Exception], type[Exception]], type[Exception]] = {}


def code(error: object) -> str:
    """The first word of the server's error reply, or nothing for any other value."""
    return getattr(error, "status_code", None) or ""


def kind(error: Exception) -> type[Exception]:
    if isinstance(error, exceptions.AuthenticationError | exceptions.AuthorizationError):
        return LockDenied
    if not isinstance(error, exceptions.ResponseError):
        return LockUnavailable
    text = str(error).lower()
    if text.startswith("unknown command") and "dlock." in text[:24]:
        return NoModule
    return _KINDS.get(code(error), LockRefused)


def passes(error: Exception) -> bool:
    """Whether the same command may succeed in a moment."""
    return kind(error) is LockUnavailable


def ends_hold(error: object) -> bool:
    return code(error) in ("NOTHELD", "WRONGTYPE")


def explain(error: Exception, name: str) -> Exception:
    """Our error for one of redis-py, about the lock called `name`."""
    ours = kind(error)
    base = next((b for b in _PRESERVED if isinstance(error, b)), ours)
    result = _make(ours, ours if ours is LockGrace else base, f"{sentence(error)} (lock {name})")
    if isinstance(result, exceptions.RedisError):
        result.status_code = code(error) or None
    result.__cause__ = error
    return result


def lost(reason: str, name: str) -> LockLost:
    reason = reason.removeprefix("NOTHELD ")
    return LockLost(f"NOTHELD {reason} (lock {name})", status_code="NOTHELD")


def sentence(error: Exception) -> str:
    """The error's text with its code, escaped because a server can quote a key in it."""
    text = str(error)
    if not text.startswith(code(error)):
        text = f"{code(error)} {text}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _make(ours: type[Exception], base: type[Exception], text: str) -> Exception:
    if issubclass(ours, base):
        return ours(text)
    if (ours, base) not in _combined:
        _combined[ours, base] = _both(ours, base)
    return _combined[ours, base](text)


def _both(ours: type[Exception], base: type[Exception]) -> type[Exception]:
    # Task queues pickle errors, and pickle cannot find this class by its name.
    def reduce(self: Exception) -> tuple[Any, ...]:
        return _make, (ours, base, str(self)), self.__dict__

    return type(ours.__name__, (ours, base), {"__reduce__": reduce, "__module__": __name__})
