"""The runtime for blocking clients, on threads or on the greenlets that gevent makes of them.

It uses `_thread`, because an interrupt can leave the mutexes of `threading.Thread.start` locked.
"""

import _thread
import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from ._library import classes
from ._runtime import Action, Job, Lane, Latch, logger, resolve, run

_TIMEOUTS = classes("exceptions", "TimeoutError")


class _Latch:
    def __init__(self, shut: Any) -> None:
        self._shut = shut
        shut.acquire()

    def open(self) -> None:
        with suppress(RuntimeError):
            self._shut.release()

    async def wait(self, until: float) -> None:
        seconds = max(0, until - monotonic())
        self._shut.acquire(True, seconds if seconds < _thread.TIMEOUT_MAX else -1)


class Threads:
    def __init__(self) -> None:
        # Taken together, since gevent may replace them later, and the two kinds do not mix.
        self.start_thread: Callable[..., object] = _thread.start_new_thread
        self._allocate_lock = _thread.allocate_lock
        self._new_timers: deque[tuple[float, Action]] = deque()
        self._wakes_at = math.inf
        self._alarm = self.latch()
        self._notices = Lane(self, 1)
        self.start_thread(lambda: run(self._keep_time()), ())

    def latch(self) -> Latch:
        return _Latch(self._allocate_lock())

    def at(self, when: float, action: Action) -> None:
        self._new_timers.append((when, action))
        if when < self._wakes_at:
            self._alarm.open()

    def soon(self, action: Action) -> None:
        self.at(0, action)

    async def _keep_time(self) -> None:
        timers: list[tuple[float, int, Action]] = []
        order = itertools.count()
        while True:
            while self._new_timers:
                when, action = self._new_timers.popleft()
                heapq.heappush(timers, (when, next(order), action))
                del action  # It would keep a client alive.
            now = monotonic()
            while timers and timers[0][0] <= now:
                try:
                    heapq.heappop(timers)[2]()
                except Exception:
                    logger.exception("A timer failed.")
            self._wakes_at = timers[0][0] if timers else math.inf
            if not self._new_timers:
                await self._alarm.wait(self._wakes_at)

    def spawn(self, job: Job[None], then: Action) -> None:
        def work() -> None:
            try:
                run(job)
            finally:
                then()

        try:
            self.start_thread(work, ())
        except RuntimeError:
            job.close()
            raise

    def notify(self, callback: Action) -> None:
        self._notices.submit(lambda: resolve(callback()))

    async def exchange(self, connection: Any, packet: bytes, deadline: float) -> Any:
        # The libraries take the TimeoutError of a signal handler for that of a socket.
        # One that comes too early to be a socket's is raised again.
        start = monotonic()
        try:
            connection.send_packed_command([packet], False)
            is_usual_limit = abs(deadline - start - connection.socket_timeout) < 0.01
            if is_usual_limit or connection.can_read(max(0.001, deadline - start)):
                return connection.read_response()
        except _TIMEOUTS as error:
            cause = error.__context__
            while isinstance(cause, _TIMEOUTS):
                cause = cause.__context__
            is_early = monotonic() < start + connection.socket_timeout / 2
            if is_early and isinstance(cause, TimeoutError) and cause.errno is None:
                raise cause from None
            raise
        if monotonic() < (start + deadline) / 2 - 0.05:
            raise TimeoutError
        raise _TIMEOUTS[0]("The server did not answer in time.")

    async def disconnect(self, connection: Any) -> None:
        connection.disconnect()
