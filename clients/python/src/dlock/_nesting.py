"""Which holds the calling code is inside, and when a `with` statement has ended."""

import asyncio
import inspect
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._hold import BaseHold

# Every token lengthens every nested command, so only the innermost are named.
_MOST_HOLDING = 64
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

# A thread of a pool serves many requests, and frameworks give each its own context.
_entered: ContextVar[tuple["weakref.ref[BaseHold]", ...]] = ContextVar("entered", default=())
# It dies with a `with` statement. See WatchedExit.
Statement = weakref.ref[Any] | None
_statement: ContextVar[Statement] = ContextVar("statement", default=None)


def current_actor() -> object:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


def anchor_of(frame: FrameType | None) -> FrameType | None:
    """For a block in a generator, the frame without which no code is inside that block.

    That is the generator's, or with `contextmanager` that of the code which has entered it.
    """
    is_in_generator = False
    while frame:
        is_generator = bool(frame.f_code.co_flags & _GENERATOR)
        is_in_generator |= is_generator
        driver = frame.f_back if is_generator else frame
        if driver is None or driver.f_globals.get("__name__") != "contextlib":
            break
        frame = frame.f_back
    return frame if is_in_generator else None


def _is_running(anchor: FrameType) -> bool:
    frame = inspect.currentframe()
    while frame and frame is not anchor:
        frame = frame.f_back
    return frame is anchor


def enter(hold: "BaseHold") -> list[int]:
    """Notes the hold, and returns the tokens of those that it is inside."""
    actor = hold._lease.actor()
    # A child task inherits the context, but its parent can release at any time.
    outer = [
        each
        for reference in _entered.get()[-_MOST_HOLDING:]
        if (each := reference()) and each._lease.is_active and each._lease.actor() is actor
    ]
    _entered.set((*map(weakref.ref, outer), weakref.ref(hold)))
    return [h._lease.claim.token for h in outer if h._anchor is None or _is_running(h._anchor)]


class WatchedExit:
    """An `__exit__` whose `with` statement can be watched.

    A signal handler can raise just after `__enter__` or just before `__exit__`, where no `try` can
    catch it. But the statement looks `__exit__` up before it enters, and drops it when it ends.
    """

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, manager: object, _: object = None) -> Callable[..., None]:
        if manager is None:
            return self._method
        bound = partial(self._method, manager)
        _statement.set(weakref.ref(bound))
        return bound


def statement_of(manager: object) -> Statement:
    """For `__enter__`: a weak reference that dies with the `with` statement, if there is one."""
    statement = _statement.get()
    _statement.set(None)
    bound = statement and statement()
    # Without reference counts, an `__exit__` that was looked up in passing would die at any time.
    is_ours = bound and bound.args[0] is manager and sys.implementation.name == "cpython"
    return statement if is_ours else None
