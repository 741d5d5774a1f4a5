"""Who holds a lock, and who waits for it."""

from dataclasses import dataclass
from typing import Any

from ._claim import Claim
from ._engine import Engine, asyncio_engine, blocking_engine
from ._errors import Failure
from ._library import Client, check_class
from ._runtime import run
from ._terms import LEASE_MS, TIMEOUT_MS, Key, Terms, bytes_of, keys_of, whole


@dataclass(frozen=True, slots=True)
class Holder:
    """One hold of a lock, in any process."""

    owner: str
    label: str
    token: int
    held_ms: int
    left_ms: int
    revoked: bool


@dataclass(frozen=True, slots=True)
class Waiter:
    """One request in the queue of a lock."""

    owner: str
    label: str
    waited_ms: int


@dataclass(frozen=True, slots=True)
class Status:
    """A lock at one moment. The waiters are in the order of the queue."""

    holders: tuple[Holder, ...]
    waiters: tuple[Waiter, ...]


def inspect(client: Client, key: Key, *, timeout_ms: int = TIMEOUT_MS) -> Status:
    """Asks who holds the lock and who waits for it, up to 100 of each."""
    check_class(client.__class__, True)
    return run(ask(blocking_engine(client), client, key, timeout_ms))


async def async_inspect(client: Client, key: Key, *, timeout_ms: int = TIMEOUT_MS) -> Status:
    """Asks who holds the lock and who waits for it, up to 100 of each."""
    check_class(client.__class__, False)
    return await ask(asyncio_engine(client), client, key, timeout_ms)


async def ask(
    engine: Engine, client: Client, key: Key, timeout_ms: int = TIMEOUT_MS, count: int = 100
) -> Status:
    terms = Terms(one_key(key), LEASE_MS, 0, False, whole("timeout_ms", timeout_ms))
    claim = Claim(engine.sessions, client, terms, "")
    words = "DLOCK.INFO", terms.keys[0], b"COUNT", count
    try:
        reply = await claim.persist(lambda end: claim.send(words, "take", end))
    except Failure as failure:
        raise failure.about(claim.name) from failure.__cause__
    lock = _fields(reply or [])
    holders, waiters = (map(_fields, lock.get(name, ())) for name in (b"holders", b"waiters"))
    return Status(
        tuple(
            Holder(*_names(it), it[b"token"], it[b"held_ms"], it[b"ttl_ms"], bool(it[b"revoked"]))
            for it in holders
        ),
        tuple(Waiter(*_names(it), it[b"waited_ms"]) for it in waiters),
    )


def one_key(key: Key) -> tuple[Key, ...]:
    if len(keys := keys_of(key)) > 1:
        raise ValueError(f"This takes one key, not {len(keys)}.")
    return keys


def _fields(reply: Any) -> dict[bytes, Any]:
    """From a map of RESP3, or the flat array that RESP2 has for one."""
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {bytes_of(name): value for name, value in pairs}


def _names(fields: dict[bytes, Any]) -> tuple[str, str]:
    owner = bytes_of(fields[b"owner"]).decode(errors="replace")
    return owner, owner.partition("#")[2]
