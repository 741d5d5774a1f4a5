"""What the locks of one connection pool share, and its end with a loop, a fork or the program."""

import _thread
import asyncio
import atexit
import os
import re
import socket
import threading
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ._lease import Lease
from ._link import ClusterLink, DirectLink, Link
from ._runtime import Runtime, resolve, run
from ._session import Sessions
from ._tasks import Tasks
from ._threads import Threads

R = TypeVar("R", bound=Runtime)

# The stand-ins of `dlock.testing` that are in use. The last one makes the link for every client.
stand_ins: list[Callable[["Engine"], Link]] = []


class Engine:
    """It does not refer to the user's client, so that it can end with it."""

    is_inherited = False

    def __init__(self, runtime: Runtime, make_link: Callable[["Engine"], Link]) -> None:
        self.runtime = runtime
        self.link = make_link(self)
        self.sessions = Sessions(runtime, self.link)
        self.leases: set[Lease] = set()
        host = re.sub(r"[^!-~]|[:#]", "_", socket.gethostname())
        # Not the session's name, which others should not learn from DLOCK.INFO.
        self._owner_prefix = f"{host}:{os.getpid()}:{os.urandom(12).hex()}"

    def new_owner(self) -> str:
        return f"{self._owner_prefix}-{next(self.sessions.numbers)}"


class _Engines(Generic[R]):
    """The engines of one runtime."""

    def __init__(self, runtime: R) -> None:
        self.runtime = runtime
        self._by_pool: dict[weakref.ref[Any], Engine] = {}

    def of(self, client: Any) -> Engine:
        # Frameworks make many short-lived clients over one pool.
        stand_in = next(reversed(stand_ins), None)
        pool = stand_in or getattr(client, "connection_pool", client)
        if (engine := self._by_pool.get(weakref.ref(pool))) is None:
            link = ClusterLink if pool is client else DirectLink
            engine = Engine(self.runtime, stand_in or (lambda new: link(new.runtime)))
            engine = self._by_pool.setdefault(weakref.ref(pool, self._on_pool_gone), engine)
        return engine

    def _on_pool_gone(self, pool: "weakref.ref[Any]") -> None:
        def close() -> None:
            self.runtime.spawn(self._by_pool[pool].link.close(), lambda: self._by_pool.pop(pool))

        self.runtime.soon(close)

    def all(self) -> list[Engine]:
        return list(self._by_pool.copy().values())

    async def release(self, has_stopped: Callable[[Any], bool]) -> None:
        """Releases the holds whose threads or tasks have stopped."""
        for engine in self.all():
            for lease in engine.leases.copy():
                actor = lease.actor()
                is_due = lease.is_due_at_exit(actor is None or has_stopped(actor))
                if is_due and not await lease.clean_up():
                    break  # A server that is down must not hold up the exit.

    async def disconnect(self) -> None:
        for engine in self.all():
            await engine.link.close()


class _LoopEngines(_Engines[Tasks]):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(Tasks(loop))
        self._guard = self._close_with_loop()
        run(resolve(anext(self._guard)))

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        """`asyncio.run` closes the open generators last, when all its tasks have ended."""
        try:
            yield
        finally:
            await self.close()

    async def close(self) -> None:
        # The loop is closing the other generators too, and their blocks still need us.
        for _ in range(100):
            if any(lease.is_in_generator for engine in self.all() for lease in engine.leases):
                await asyncio.sleep(0.01)
        await self.release(lambda task: task.done())
        await self.runtime.stop()
        await self.disconnect()
        await asyncio.sleep(0)  # The sockets close in the loop's next round.


_blocking: list[_Engines[Threads]] = []
_by_loop: dict[asyncio.AbstractEventLoop, _LoopEngines] = {}
# A child of fork must not finalize these: that would take sockets out of its parent's selector.
_inherited: list[object] = []


def blocking_engine(client: Any) -> Engine:
    # The first lock after gevent has patched the process starts afresh.
    if not _blocking or _blocking[-1].runtime.start_thread is not _thread.start_new_thread:
        _blocking.append(_Engines(Threads()))
    return _blocking[-1].of(client)


def asyncio_engine(client: Any) -> Engine:
    loop = asyncio.get_running_loop()
    if (engines := _by_loop.get(loop)) is None:
        engines = _by_loop[loop] = _LoopEngines(loop)
        for other in _by_loop.copy():
            if other.is_closed() and (ended := _by_loop.pop(other, None)):
                engines.runtime.spawn(ended.disconnect(), lambda: None)
    return engines.of(client)


@atexit.register
def _at_exit() -> None:
    # By now the only other threads are daemons, whose code may still be running.
    others = set(threading.enumerate()) - {threading.current_thread()}
    for engines in _blocking:
        run(engines.release(lambda actor: _has_stopped(actor, others)))
    for loop, of_loop in _by_loop.copy().items():
        with suppress(RuntimeError):  # The loop is running in a daemon thread.
            if loop.is_closed() or asyncio.all_tasks(loop) - of_loop.runtime.running:
                if not loop.is_running():  # To run it again would wake the user's tasks.
                    asyncio.run(of_loop.disconnect())
            elif not loop.is_running():
                loop.run_until_complete(of_loop.close())


def _has_stopped(actor: Any, running_threads: set[threading.Thread]) -> bool:
    return actor.done() if isinstance(actor, asyncio.Future) else actor not in running_threads


def _after_fork() -> None:
    everything: list[_Engines[Any]] = [*_blocking, *_by_loop.values()]
    for engines in everything:
        for engine in engines.all():
            engine.is_inherited = True
            for lease in engine.leases:
                lease.claim.forget_all()  # Greenlets outlive a fork, and must not poll.
    for engines in _blocking:
        run(engines.disconnect())  # These copies would keep a dead parent in its queues.
    _inherited.extend(_by_loop.values())
    _blocking.clear()
    _by_loop.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
