"""`lock` and `resume` for redis-py's blocking clients."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from ._block import BaseHold, Block, Request
from ._registry import Client, blocking_engine, check
from ._terms import LEASE_MS, TIMEOUT_MS, WAIT_MS, Key, Terms, keys_of, terms_of, whole
from ._threads import run

P = ParamSpec("P")
R = TypeVar("R")


class Hold(BaseHold[Client]):
    """A lock that you hold."""

    def renew(self, lease_ms: int) -> int:
        """Makes the hold last at least this long. Returns the milliseconds left."""
        return run(self._lease.renew(whole("lease_ms", lease_ms)))


class _Guard:
    """A context manager, and a decorator that takes the lock for each call."""

    def __init__(self, request: Request, on_lost: Callable[[Hold], object] | None) -> None:
        check(request.client, blocking=True)
        whole("timeout_ms", request.timeout_ms)
        if on_lost and inspect.iscoroutinefunction(on_lost):
            raise TypeError("on_lost cannot be `async def` here. Use dlock.asyncio.")
        self._request = request
        self._on_lost = on_lost
        self._unused = [True]

    def __enter__(self) -> Hold:
        try:
            self._unused.pop()
        except IndexError:
            raise RuntimeError("Call lock() again for each `with` block.") from None
        request = self._request
        self._block = run(Block.open(request, blocking_engine(request.client)))
        hold = Hold(self._block.lease)
        on_lost = functools.partial(self._on_lost, hold) if self._on_lost else None
        self._block.start(request.terms.renew, on_lost)
        return hold

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        run(self._block.close(failed=kind is not None))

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

        @functools.wraps(function)
        def locked(*args: P.args, **kwargs: P.kwargs) -> R:
            with _Guard(self._request, self._on_lost):
                result = function(*args, **kwargs)
                if inspect.iscoroutine(result):
                    result.close()
                    raise TypeError("The function returned a coroutine. Use dlock.asyncio.lock.")
                return result

        return locked


def lock(
    client: Client,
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
    """Holds one key, or all of several, for a `with` block or a decorated function.

    Raises LockBusy before the block if the lock is not granted within `wait_ms`, and LockLost
    after it if the hold did not last. `on_lost` is called at once, on a background thread.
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
    client: Client,
    key: Key | Iterable[Key],
    owner: str,
    token: int,
    *,
    lease_ms: int = LEASE_MS,
    renew: bool = True,
    on_lost: Callable[[Hold], object] | None = None,
    timeout_ms: int = TIMEOUT_MS,
) -> _Guard:
    """Takes over a detached hold for a `with` block. Raises LockLost if it has ended."""
    terms = Terms(whole("lease_ms", lease_ms), 0, renew)
    existing = owner, whole("token", token, most=2**53)
    return _Guard(Request(client, keys_of(key), terms, timeout_ms, existing), on_lost)
