"""What the caller asks for, checked before anything is sent."""

from collections.abc import Iterable
from dataclasses import dataclass

Key = str | bytes
Word = str | bytes | int

LEASE_MS = 30_000
TIMEOUT_MS = 5_000
YEAR_MS = 365 * 24 * 3600 * 1000
_MAX_KEYS = 1_000
_MAX_LABEL = 128


@dataclass(slots=True)
class Terms:
    keys: tuple[Key, ...]
    lease_ms: int
    wait_ms: float | None
    renew: bool
    timeout_ms: int = TIMEOUT_MS
    foreign_is_busy: bool = False
    options: tuple[Word, ...] = ()
    # The owner and token of a hold to resume.
    existing: tuple[str, int] | None = None
    owner_suffix: str = ""
    # Set from outside to end the wait, since nothing else can stop a thread.
    is_withdrawn: bool = False


def bytes_of(word: object) -> bytes:
    return bytes(word) if isinstance(word, bytes | memoryview) else str(word).encode()


def suffix_of(label: str | None) -> str:
    if label is not None and not isinstance(label, str):
        raise TypeError(f"label must be a str, not {type(label).__name__}.")
    if label and (size := len(label.encode())) > _MAX_LABEL:
        raise ValueError(f"A label has at most {_MAX_LABEL} bytes, not {size}.")
    return f"#{label}" if label else ""


def keys_of(key: Key | Iterable[Key]) -> tuple[Key, ...]:
    if isinstance(key, (str, bytes)):
        return (key,)
    if isinstance(key, int | bytearray | memoryview):  # redis-py takes these too.
        return (str(key) if isinstance(key, int) else bytes(key),)
    keys = tuple(dict.fromkeys(key))
    if not 1 <= len(keys) <= _MAX_KEYS:
        raise ValueError(f"A lock takes 1 to {_MAX_KEYS} keys, not {len(keys)}.")
    if not all(isinstance(each, str | bytes) for each in keys):
        raise TypeError("Each key must be str or bytes.")
    return keys


def whole(name: str, value: int, most: int = YEAR_MS) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}.")
    if not 1 <= value <= most:
        raise ValueError(f"{name} must be from 1 to {most}, not {value}.")
    return value


def options_of(
    shared: bool,
    limit: int | None,
    weight: int | None,
    min_hold_ms: int | None,
    max_hold_ms: int | None,
) -> tuple[Word, ...]:
    words: tuple[Word, ...] = (b"SHARED",) if shared or limit is not None else ()
    if limit is not None:
        words += b"LIMIT", whole("limit", limit, 2**63 - 1)
        if weight is not None:
            words += b"WEIGHT", whole("weight", weight, limit)
    elif weight is not None:
        raise ValueError("A weight needs a limit.")
    if min_hold_ms is not None:
        words += b"MINHOLD", whole("min_hold_ms", min_hold_ms)
    if max_hold_ms is not None:
        words += b"MAXHOLD", max_hold_ms
    return words
