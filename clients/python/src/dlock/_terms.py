"""What the caller asks for, checked before anything is sent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Key = str | bytes

LEASE_MS = 30_000
WAIT_MS = 10_000
TIMEOUT_MS = 5_000
_YEAR_MS = 365 * 24 * 3600 * 1000
_MAX_KEYS = 1_000


@dataclass(slots=True)
class Terms:
    lease_ms: int
    wait_ms: float | None
    renew: bool
    foreign_is_busy: bool = False
    max_hold_ms: int | None = None
    words: Sequence[Any] = ()


def keys_of(key: Key | Iterable[Key]) -> tuple[Key, ...]:
    if isinstance(key, str | bytes):
        return (key,)
    if isinstance(key, int | bytearray | memoryview):  # redis-py takes these too.
        return (str(key) if isinstance(key, int) else bytes(key),)
    keys = tuple(dict.fromkeys(key))
    if not 1 <= len(keys) <= _MAX_KEYS:
        raise ValueError(f"A lock takes 1 to {_MAX_KEYS} keys, not {len(keys)}.")
    if not all(isinstance(each, str | bytes) for each in keys):
        raise TypeError("Each key must be str or bytes.")
    return keys


def whole(name: str, value: int, least: int = 1, most: int = _YEAR_MS) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}.")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}.")
    return value


def terms_of(
    lease_ms: int,
    wait_ms: float | None,
    shared: bool,
    limit: int | None,
    weight: int | None,
    min_hold_ms: int | None,
    max_hold_ms: int | None,
    renew: bool,
    foreign_is_busy: bool,
) -> Terms:
    words: list[Any] = []
    whole("lease_ms", lease_ms)
    if wait_ms is not None and not wait_ms >= 0:
        raise ValueError(f"wait_ms must be None or at least 0, not {wait_ms}.")
    if shared or limit is not None:
        words.append("SHARED")
    if limit is not None:
        words += "LIMIT", whole("limit", limit, 0, 2**63 - 1)
        if weight is not None:
            words += "WEIGHT", whole("weight", weight, 1, 2**63 - 1)
        if (weight or 1) > limit:
            wait_ms = 0  # It can never fit, and the server gives it no place.
    elif weight is not None:
        raise ValueError("A weight needs a limit.")
    if min_hold_ms is not None:
        words += "MINHOLD", whole("min_hold_ms", min_hold_ms)
    if max_hold_ms is not None:
        words += "MAXHOLD", whole("max_hold_ms", max_hold_ms)
        lease_ms = min(lease_ms, max_hold_ms)
    return Terms(lease_ms, wait_ms, renew, foreign_is_busy, max_hold_ms, words)
