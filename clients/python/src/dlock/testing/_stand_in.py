"""Puts a table in memory behind the link, so that all the rest of the client runs as usual."""

import threading
import weakref
from time import monotonic
from typing import Any

from .._engine import Engine, stand_ins
from .._errors import loss
from .._link import Compose, Link, Purpose
from .._runtime import Runtime, sleep
from .._terms import YEAR_MS, Key, bytes_of, suffix_of
from ._table import Request, Table

_SESSION_ID = 1
# The options that take a number, and their fields in a request.
_NUMBERS = {
    b"WAIT": "wait_ms",
    b"LIMIT": "limit",
    b"WEIGHT": "weight",
    b"MINHOLD": "min_hold_ms",
    b"MAXHOLD": "max_hold_ms",
    b"TOKEN": "token",
    b"DEPTH": "depth",
}


class StandIn:
    """Within `with StandIn()`, every lock of this process is taken in memory."""

    def __init__(self) -> None:
        table, mutex = self._table, self._mutex = Table(), threading.Lock()
        engines = self._engines = weakref.WeakSet[Engine]()
        self._rivals: dict[bytes, bytes] = {}

        def make_link(engine: Engine) -> Link:
            with mutex:
                engines.add(engine)
            return _MemoryLink(engine.runtime, table, mutex)

        self._make_link = make_link

    def __enter__(self) -> "StandIn":
        stand_ins.append(self._make_link)
        return self

    def __exit__(self, *_: object) -> None:
        stand_ins.remove(self._make_link)

    def make_busy(self, key: Key, label: str | None = None) -> None:
        """Has a rival hold the lock until `free`. If the lock is taken, the rival waits in line."""
        name, owner = bytes_of(key), bytes_of("rival" + suffix_of(label))
        with self._mutex:
            if name not in self._rivals:
                self._rivals[name] = owner
                self._table.acquire(Request([name], owner, YEAR_MS, wait_ms=YEAR_MS))

    def free(self, key: Key) -> None:
        """Undoes `make_busy`."""
        name = bytes_of(key)
        with self._mutex:
            if name not in self._rivals:
                raise LookupError(f"{key!r} was not made busy.")
            self._table.abandon([name], self._rivals.pop(name))

    def lose(self, key: Key) -> None:
        """Ends the lock's holds, as `DEL` would. Their `lost` is true when this returns."""
        name = bytes_of(key)
        with self._mutex:
            owners = self._table.delete(name)
            leases = [lease for engine in self._engines for lease in engine.leases.copy()]
            if self._rivals.get(name) in owners:
                del self._rivals[name]
        if not owners:
            raise LookupError(f"Nobody holds {key!r}.")
        for lease in leases:
            if bytes_of(lease.claim.owner) in owners:
                lease._hear(loss("the hold was ended by the test"))
                lease._wake()


class _MemoryLink(Link):
    def __init__(self, runtime: Runtime, table: Table, mutex: threading.Lock) -> None:
        super().__init__(runtime)
        self._table, self._mutex = table, mutex

    async def send(
        self, client: Any, key: Key, words: Compose, purpose: Purpose, deadline: float, limit: float
    ) -> Any:
        await sleep(self._runtime, 0)  # Other tasks get their turn, as they do with a server.
        command = [bytes_of(word) for word in words()]
        if purpose == "poll":
            return await self._poll(command[2], int(command[4]))
        with self._mutex:
            return _answer(self._table, command)

    async def _poll(self, session: bytes, block_ms: int) -> Any:
        latch = self._runtime.latch()
        with self._mutex:
            outcomes, quiet_ms = self._table.poll(session, lambda: self._runtime.soon(latch.open))
        if not outcomes:
            await latch.wait(monotonic() + min(block_ms, quiet_ms) / 1000)
        return _SESSION_ID, outcomes


def _answer(table: Table, command: list[bytes]) -> Any:
    verb, words = command[0].decode().removeprefix("DLOCK."), iter(command[1:])
    keys = [next(words) for _ in range(int(next(words)) if verb.startswith("M") else 1)]
    verb = verb.removeprefix("M")
    if verb == "INFO":
        return table.info(keys[0], int(command[-1]))
    owner = next(words)
    if verb == "ABANDON":
        return table.abandon(keys, owner)
    request = Request(keys, owner, int(next(words)) if verb in ("ACQUIRE", "RENEW") else 0)
    for word in words:
        if word == b"SHARED":
            request.is_shared = True
        elif word == b"HOLDING":
            request.holding = {int(next(words)) for _ in range(int(next(words)))}
        elif word == b"SESSION":
            request.session, request.number = next(words), int(next(words))
        elif word != b"IDEMPOTENT":
            setattr(request, _NUMBERS[word], int(next(words)))
    if verb == "RELEASE":
        return table.release(request)
    serve = {"ACQUIRE": table.acquire, "RENEW": table.renew, "DOWNGRADE": table.downgrade}[verb]
    return _SESSION_ID, *serve(request)
