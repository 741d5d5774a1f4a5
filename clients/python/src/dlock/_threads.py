"""The runtime for redis-py's blocking clients."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from time import monotonic
from typing import Any

from redis.exceptions import ResponseError

from ._runtime import Command, Job, Latch, T, Timer, Wire, logger, pack
from ._scheduler import Scheduler


def run(job: Job[T]) -> T:
    """Runs a coroutine whose waits all block."""
    try:
        job.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    job.close()
    raise TypeError("A blocking client cannot wait for asyncio code.")


class _Latch:
    def __init__(self) -> None:
        self._shut = threading.Lock()
        self._shut.acquire()

    def open(self) -> None:
        self._shut.release()

    async def wait(self, until: float) -> None:
        self._shut.acquire(timeout=max(0, until - monotonic()))


class _Wire:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._limit_ms = 0

    def _limit(self, deadline: float) -> None:
        # A socket counts in whole milliseconds, and to set its limit costs a system call.
        limit_ms = max(1, math.ceil((deadline - monotonic()) * 1000))
        if limit_ms != self._limit_ms:
            self._connection.update_current_socket_timeout(limit_ms / 1000)
            self._limit_ms = limit_ms

    async def send(self, commands: Sequence[Command], deadline: float) -> None:
        self._limit(deadline)
        self._connection.send_packed_command(pack(self._connection, commands), False)

    async def exchange(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        await self.send(commands, deadline)
        replies: list[Any] = []
        for _ in commands:
            if replies:
                self._limit(deadline)
            try:
                replies.append(self._connection.read_response())
            except ResponseError as error:
                replies.append(error.with_traceback(None))
        return replies

    async def listen(self, seconds: float) -> Any:
        if self._connection.can_read(seconds):
            return self._connection.read_response(push_request=True)
        return None

    async def close(self) -> None:
        self._connection.disconnect()


class Threads:
    def __init__(self) -> None:
        self._scheduler = Scheduler()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self._notices: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._first_notice = threading.Lock()

    def latch(self) -> Latch:
        return _Latch()

    def wire(self, connection: Any) -> Wire:
        self._connections.add(connection)
        return _Wire(connection)

    def at(self, when: float, action: Callable[[], None]) -> Timer:
        return self._scheduler.at(when, action)

    def spawn(self, job: Job[None], name: str) -> None:
        threading.Thread(target=run, args=(job,), name=f"dlock-{name}", daemon=True).start()

    def notify(self, callback: Callable[[], object]) -> None:
        # On a thread of its own, so that a slow callback delays no renewal.
        self._notices.put(callback)
        if self._first_notice.acquire(blocking=False):
            self.spawn(self._deliver(), "notices")

    async def _deliver(self) -> None:
        while True:
            try:
                self._notices.get()()
            except BaseException:
                logger.exception("on_lost failed.")

    def disown(self) -> None:
        """Closes a child's copies of the sockets, which would keep a dead parent in its queues."""
        for connection in list(self._connections):
            connection.disconnect()
