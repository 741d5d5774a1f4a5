"""`lock` and `resume` for asyncio clients."""

import asyncio
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

from ._engine import asyncio_engine
from ._guard import Guard
from ._hold import BaseHold
from ._nesting import anchor_of, current_actor
from ._runtime import Job
from ._terms import whole

P = ParamSpec("P")
R = TypeVar("R")


class Hold(BaseHold):
    """A lock that you hold."""

    async def renew(self, lease_ms: int) -> int:
        """Makes the hold last at least this long. Returns the milliseconds left."""
        return await self._lease.renew(whole("lease_ms", lease_ms))

    async def downgrade(self) -> None:
        """Makes an exclusive hold shared, with no gap. It changes several keys one by one."""
        await self._lease.downgrade()


class Interruption:
    """Cancels a block once, in the way of `asyncio.timeout`."""

    _has_cancelled = False

    def __init__(self, reason: str) -> None:
        self._reason = reason
        task: Any = asyncio.current_task()
        # Python 3.10 does not count cancellations.
        self._task, self._is_counted = task, hasattr(task, "uncancel")
        self._cancels_before = task.cancelling() if self._is_counted else 0

    def __call__(self, *_: object) -> None:
        if self._task is not None and not self._has_cancelled:
            self._has_cancelled = self._task.cancel(self._reason)

    def end(self) -> bool:
        """Returns whether this, and nothing else, has cancelled the task."""
        task, self._task = self._task, None
        if self._has_cancelled and self._is_counted:
            return bool(task.uncancel() <= self._cancels_before)
        return self._has_cancelled


class lock(Guard[Hold]):
    """Holds one key, or all of several, for an `async with` block or a decorated function.

    Raises LockBusy before the block if the lock is not granted within `wait_ms`. A loss cancels
    the block, which then raises LockLost. With `on_lost`, that is called and the block goes on.
    """

    _is_blocking = False

    async def __aenter__(self) -> Hold:
        self._use_up()
        self._interruption = Interruption("The lock was lost.")
        hold = self._hold = Hold(asyncio_engine(self._client), self._client, self._terms)
        hold._on_lost = self._on_lost or self._interruption
        hold._anchor = anchor_of(sys._getframe().f_back)
        hold._lease.is_in_generator = hold._anchor is not None
        await hold._take()
        return hold

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._interruption.end() and kind is asyncio.CancelledError:
            kind = None  # The release raises LockLost in its place.
        lease = self._hold._lease
        if kind is GeneratorExit and lease.actor() is not current_actor():
            await lease.give_up(may_wait=False)  # The garbage collector allows no wait.
        else:
            await self._hold._release(has_failed=kind is not None)

    def __call__(self, function: Callable[P, Awaitable[R]]) -> Callable[P, Job[R]]:
        if not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
            raise TypeError("dlock.asyncio.lock decorates only `async def` without `yield`.")
        guard_for = self._for_calls(function)

        @functools.wraps(function)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> R:
            async with guard_for(*args, **kwargs):
                return await function(*args, **kwargs)

        return locked


resume = lock.resume
