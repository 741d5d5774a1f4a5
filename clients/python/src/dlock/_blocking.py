"""`lock` and `resume` for blocking clients."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ._engine import blocking_engine
from ._guard import Guard
from ._hold import BaseHold
from ._nesting import WatchedExit, anchor_of, statement_of
from ._runtime import run
from ._terms import whole

P = ParamSpec("P")
R = TypeVar("R")


class Hold(BaseHold):
    """A lock that you hold."""

    def renew(self, lease_ms: int) -> int:
        """Makes the hold last at least this long. Returns the milliseconds left."""
        return run(self._lease.renew(whole("lease_ms", lease_ms)))

    def downgrade(self) -> None:
        """Makes an exclusive hold shared, with no gap. It changes several keys one by one."""
        run(self._lease.downgrade())


class lock(Guard[Hold]):
    """Holds one key, or all of several, for a `with` block or a decorated function.

    Raises LockBusy before the block if the lock is not granted within `wait_ms`, and LockLost
    after it if the hold did not last. `on_lost` is called at once, on a background thread.
    """

    _is_blocking = True

    def __enter__(self) -> Hold:
        statement = statement_of(self)
        self._use_up()
        hold = self._hold = Hold(blocking_engine(self._client), self._client, self._terms)
        hold._on_lost, hold._anchor = self._on_lost, anchor_of(sys._getframe().f_back)
        try:
            run(hold._take(statement))
            return hold
        except BaseException:
            run(hold._lease.give_up())
            raise

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        run(self._hold._release(has_failed=kind is not None))

    if not TYPE_CHECKING:
        __exit__ = WatchedExit(__exit__)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        # The body of these would run after the call has returned and released the lock.
        inner = inspect.unwrap(function)
        if inspect.iscoroutinefunction(function):
            raise TypeError("Use dlock.asyncio.lock to decorate `async def`.")
        if any(
            inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, inner)
        ):
            raise TypeError("A lock cannot decorate a generator. Use `with` inside it.")
        guard_for = self._for_calls(function)

        @functools.wraps(function)
        def locked(*args: P.args, **kwargs: P.kwargs) -> R:
            with guard_for(*args, **kwargs):
                result = function(*args, **kwargs)
                if inspect.iscoroutine(result):
                    result.close()
                    raise TypeError("The function returned a coroutine. Use dlock.asyncio.lock.")
                return result

        return locked


resume = lock.resume
