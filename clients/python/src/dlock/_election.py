"""Leader election: the holder of a lock leads, and the waiters stand by."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from . import _blocking, _nonblocking, _status
from ._engine import asyncio_engine, blocking_engine
from ._errors import LockBusy, LockDeadlock, LockLost, LockUnavailable
from ._guard import Guard
from ._hold import BaseHold
from ._library import Client
from ._runtime import Action, Job, Latch, Runtime, logger, resolve, run
from ._terms import LEASE_MS, TIMEOUT_MS, Key

# It tells the server that long waits and holds are meant.
_CANDIDATE = "leader:"
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0


@dataclass(frozen=True, slots=True)
class Leader:
    """The candidate that leads. Its token is the number of its term."""

    value: str
    token: int


def leader(client: Client, key: Key, *, timeout_ms: int = TIMEOUT_MS) -> Leader | None:
    """Asks who leads."""
    return _leader_in(_status.inspect(client, key, timeout_ms=timeout_ms))


async def async_leader(client: Client, key: Key, *, timeout_ms: int = TIMEOUT_MS) -> Leader | None:
    """Asks who leads."""
    return _leader_in(await _status.async_inspect(client, key, timeout_ms=timeout_ms))


def _leader_in(status: _status.Status) -> Leader | None:
    for holder in status.holders:
        if holder.label.startswith(_CANDIDATE) and not holder.revoked:
            return Leader(holder.label.removeprefix(_CANDIDATE), holder.token)
    return None


class Stop:
    """Tells a leader to stop. It reads like an `Event`, but has no mutex for a signal to break."""

    def __init__(self, latch: Latch, is_due: Callable[[], bool]) -> None:
        self._latch, self._is_due = latch, is_due

    def is_set(self) -> bool:
        return self._is_due()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for up to this many seconds, and returns whether it is time to stop."""
        deadline = math.inf if timeout is None else monotonic() + timeout
        while not self.is_set():
            if monotonic() >= deadline:
                return False
            run(self._latch.wait(deadline))
        self._latch.open()  # Another thread may wait too.
        return True


class _Shared:
    """What both classes do."""

    _lock: type[Guard[Any]]
    _has_resigned = False
    _runtime: Runtime | None = None
    _tell_leader: Action | None = None
    _leaders_error: Exception | None = None
    _pause = _FIRST_PAUSE

    def __init__(
        self,
        client: Client,
        key: Key,
        value: str,
        *,
        lease_ms: int = LEASE_MS,
        timeout_ms: int = TIMEOUT_MS,
    ) -> None:
        self._client = client
        self._new_request: Callable[..., Any] = partial(
            self._lock,
            client,
            _status.one_key(key),
            label=_CANDIDATE + value,
            wait_ms=None,
            lease_ms=lease_ms,
            timeout_ms=timeout_ms,
        )
        self._request: Any = self._new_request()  # This checks the arguments.
        self._unused = [True]

    def resign(self) -> None:
        """Ends the campaign for good, without waiting. Any thread or signal handler may call it."""
        self._has_resigned = True
        if self._runtime:
            self._runtime.soon(self._interrupt)

    def _interrupt(self) -> None:
        self._request._withdraw()
        self._resigned.open()
        self._stop_leader()

    def _stop_leader(self, *_: object) -> None:
        if self._tell_leader:
            self._tell_leader()

    async def _campaign(self, runtime: Runtime, take_turn: Callable[[], Job[None]]) -> None:
        try:
            self._unused.pop()
        except IndexError:
            raise RuntimeError("Make a new Candidate for each campaign.") from None
        self._resigned = runtime.latch()
        self._runtime = runtime
        while True:
            # In this order, `resign` either finds the request or keeps it from starting.
            self._request = self._new_request(on_lost=self._stop_leader)
            if self._has_resigned:
                return
            try:
                await take_turn()
            except (LockBusy, LockLost, LockUnavailable) as error:
                if error is self._leaders_error or isinstance(error, LockDeadlock):
                    raise
                if self._pause == _FIRST_PAUSE and not self._has_resigned:
                    logger.warning("not leading: %s", error)
            if not self._has_resigned:
                await self._resigned.wait(monotonic() + self._pause)
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _lead(self, hold: BaseHold, work: Action) -> None:
        self._pause = _FIRST_PAUSE
        try:
            if not (self._has_resigned or hold.lost):
                await resolve(work())
        except Exception as error:
            if not hold.lost:
                self._leaders_error = error
                raise
            # Whatever took the lead away has probably caused this too.
            if not isinstance(error, LockLost):
                logger.exception("The leader's code failed after the lead was lost.")
        if not hold.lost:
            self._has_resigned = True


class Candidate(_Shared):
    """Stands in the election on a key. Others see `value` when it leads."""

    _lock = _blocking.lock

    def campaign(self, lead: Callable[[_blocking.Hold, Stop], object]) -> None:
        """Calls `lead(hold, stop)` for each term. It must return soon after `stop` is set.

        After a loss it campaigns again. It ends at `resign`, or if `lead` ends by itself.
        """
        if inspect.iscoroutinefunction(lead):
            raise TypeError("lead cannot be `async def` here. Use dlock.asyncio.")
        runtime = blocking_engine(self._client).runtime

        async def take_turn() -> None:
            latch = runtime.latch()
            self._tell_leader = latch.open
            with self._request as hold:
                stop = Stop(latch, lambda: self._has_resigned or hold.lost)
                await self._lead(hold, partial(lead, hold, stop))

        run(self._campaign(runtime, take_turn))


class AsyncCandidate(_Shared):
    """Stands in the election on a key. Others see `value` when it leads."""

    _lock = _nonblocking.lock

    async def campaign(self, lead: Callable[[_nonblocking.Hold], Awaitable[object]]) -> None:
        """Awaits `lead(hold)` for each term, and cancels it when the term is over.

        After a loss it campaigns again. It ends at `resign`, or if `lead` ends by itself.
        """

        async def take_turn() -> None:
            async with self._request as hold:
                self._tell_leader = interruption = _nonblocking.Interruption("The term is over.")
                try:
                    await self._lead(hold, partial(lead, hold))
                except BaseException as error:
                    if not (interruption.end() and isinstance(error, asyncio.CancelledError)):
                        raise
                else:
                    interruption.end()

        await self._campaign(asyncio_engine(self._client).runtime, take_turn)
