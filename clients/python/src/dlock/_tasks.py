"""The runtime for asyncio clients. Its timers are those of the event loop."""

import asyncio
import inspect
import math
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any

from ._runtime import Action, Job, Latch, resolve

# A write of this size fits in the buffer of asyncio, so it never waits.
_SMALL_PACKET = 16_384


class _Latch:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._opened: asyncio.Future[None] = loop.create_future()

    def open(self) -> None:
        if not self._opened.done():
            with suppress(RuntimeError):  # The loop is closed.
                self._opened.set_result(None)

    async def wait(self, until: float) -> None:
        loop = self._opened.get_loop()
        timer = loop.call_later(until - monotonic(), self.open) if until < math.inf else None
        try:
            await self._opened
        finally:
            self._opened = asyncio.Future(loop=loop)
            if timer:
                timer.cancel()


class Tasks:
    """Everything runs in an empty context, so that it keeps no caller's variables alive."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        # The loop itself keeps only weak references to its tasks.
        self.running: set[asyncio.Task[Any]] = set()
        self._has_stopped = False

    def latch(self) -> Latch:
        return _Latch(self.loop)

    def at(self, when: float, action: Action) -> None:
        self.loop.call_later(when - monotonic(), self._fire, action, context=Context())

    def soon(self, action: Action) -> None:
        is_ours = asyncio._get_running_loop() is self.loop
        call_soon = self.loop.call_soon if is_ours else self.loop.call_soon_threadsafe
        with suppress(RuntimeError):  # The loop is closed.
            call_soon(self._fire, action, context=Context())

    def _fire(self, action: Action) -> None:
        if not self._has_stopped:
            action()

    def spawn(self, job: Job[None], then: Action) -> None:
        task = Context().run(self.loop.create_task, job, name="dlock")
        # A program may close its loop without cancelling the tasks that it does not know.
        task._log_destroy_pending = False  # type: ignore[attr-defined]
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        task.add_done_callback(lambda _: then(), context=Context())

    def notify(self, callback: Action) -> None:
        if inspect.isawaitable(result := callback()):
            self.spawn(resolve(result), lambda: None)

    async def exchange(self, connection: Any, packet: bytes, deadline: float) -> Any:
        # With a time-out, the libraries make a task for each write.
        connection.socket_timeout = deadline - monotonic() if len(packet) > _SMALL_PACKET else None
        await connection.send_packed_command([packet], False)
        connection.socket_timeout = max(0.001, deadline - monotonic())
        return await connection.read_response(disconnect_on_error=False)

    async def disconnect(self, connection: Any) -> None:
        await connection.disconnect(nowait=True)

    async def stop(self) -> None:
        self._has_stopped = True
        # Before Python 3.12, a library's `wait_for` can swallow a cancellation.
        while tasks := [task for task in self.running if task.cancel()]:
            await asyncio.wait(tasks, timeout=0.1)
