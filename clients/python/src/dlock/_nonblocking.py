"""`lock` and `resume` for redis-py's asyncio clients."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from ._block import BaseHold, Block, Request
from ._registry import AsyncClient, asyncio_engine, check
from ._runtime import Job
from ._terms import LEASE_MS, TIMEOUT_MS, WAIT_MS, Key, Terms, keys_of, terms_of, whole

P = ParamSpec("P")
R = TypeVar("R")


class Hold(BaseHold[AsyncClient]):
    """A lock that you hold."""

    async def renew(self, lease_ms: int) -> int:
        """Makes the hold last at least this long. Returns the milliseconds left."""
        return await self._lease.renew(whole("lease_ms", lease_ms))


class _Guard:
    """An async context manager, and a decorator that takes the lock for each call."""

    def __init__(self, request: Request, on_lost: Callable[[Hold], object] | None) -> None:
        check(request.client, blocking=False)
        whole("timeout_ms", request.timeout_ms)
        self._request = request
        self._on_lost = on_lost
        self._used = False
        self._task: asyncio.Task[Any] | None = None
        self._interrupted = False

    async def __aenter__(self) -> Hold:
        if self._used:
            raise RuntimeError("Call lock() again for each `async with` block.")
        self._used = True
        request = self._request
        self._block = await Block.open(request, asyncio_engine(request.client))
        hold = Hold(self._block.lease)
        self._task = asyncio.current_task()
        self._cancels_before = self._task.cancelling() if self._task else 0
        on_lost = functools.partial(self._on_lost, hold) if self._on_lost else self._interrupt
        self._block.start(request.terms.renew, on_lost)
        return hold

    def _interrupt(self) -> None:
        if self._task:
            self._interrupted = self._task.cancel("The lock was lost.")

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        # As in asyncio.timeout: our own cancellation becomes an error, and any other goes on.
        only_ours = self._interrupted and task and task.uncancel() <= self._cancels_before
        if only_ours and kind is asyncio.CancelledError:
            kind = None
        await self._block.close(failed=kind is not None)

    def __call__(self, function: Callable[P, Awaitable[R]]) -> Callable[P, Job[R]]:
        if not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
            raise TypeError("dlock.asyncio.lock decorates only `async def` without `yield`.")

        @functools.wraps(function)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> R:
            async with _Guard(self._request, self._on_lost):
                return await function(*args, **kwargs)

        return locked


def lock(
    client: AsyncClient,
    key: Key | Iterable[Key],
    *,
    lease_ms: int = LEASE_MS,
    wait_ms: float | None = WAIT_MS,
    shared: bool = False,
    limit: int | None = None,
    weight: int | None = None,
    min_hold_ms: int | None = None,
    max_hold_ms: int | None = None,
    renew: bool = True,
    on_lost: Callable[[Hold], object] | None = None,
    foreign_is_busy: bool = False,
    timeout_ms: int = TIMEOUT_MS,
) -> _Guard:
    """Holds one key, or all of several, for an `async with` block or a decorated function.

    Raises LockBusy before the block if the lock is not granted within `wait_ms`. A loss cancels
    the block, which then raises LockLost. With `on_lost`, that is called and the block goes on.
    """
    terms = terms_of(
        lease_ms,
        wait_ms,
        shared,
        limit,
        weight,
        min_hold_ms,
        max_hold_ms,
        renew,
        foreign_is_busy,
    )
    return _Guard(Request(client, keys_of(key), terms, timeout_ms), on_lost)


def resume(
    client: AsyncClient,
    key: Key | Iterable[Key],
    owner: str,
    token: int,
    *,
    lease_ms: int = LEASE_MS,
    renew: bool = True,
    on_lost: Callable[[Hold], object] | None = None,
    timeout_ms: int = TIMEOUT_MS,
) -> _Guard:
    """Takes over a detached hold for an `async with` block. Raises LockLost if it has ended."""
    terms = Terms(whole("lease_ms", lease_ms), 0, renew)
    existing = owner, whole("token", token, most=2**53)
    return _Guard(Request(client, keys_of(key), terms, timeout_ms, existing), on_lost)
