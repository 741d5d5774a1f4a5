"""The runtime for redis-py's asyncio clients. The event loop is the scheduler."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from redis import exceptions

from ._runtime import Command, Job, Latch, Timer, Wire, pack, settle


class _Latch:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._opened: asyncio.Future[None] = loop.create_future()

    def open(self) -> None:
        if not self._opened.done():
            self._opened.set_result(None)

    async def wait(self, until: float) -> None:
        timer = self._opened.get_loop().call_later(until - monotonic(), self.open)
        try:
            await self._opened
        finally:
            timer.cancel()


class _Wire:
    def __init__(self, connection: Any) -> None:
        # One limit covers a whole exchange. redis-py's would cost a task for each write.
        connection.socket_timeout = None
        self._connection = connection
        self._due = 0

    async def send(self, commands: Sequence[Command], deadline: float) -> None:
        await self._talk(commands, deadline)

    async def exchange(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        self._due += len(commands)
        return await self._talk(commands, deadline)

    async def _talk(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        connection = self._connection
        if not connection.is_connected:
            raise exceptions.ConnectionError("The connection is closed.")
        replies: list[Any] = []
        try:
            async with asyncio.timeout(deadline - monotonic()):
                if commands:
                    await connection.send_packed_command(pack(connection, commands), False)
                while self._due:
                    try:
                        replies.append(await connection.read_response(disconnect_on_error=False))
                    except exceptions.ResponseError as error:
                        replies.append(error.with_traceback(None))
                    self._due -= 1
        except TimeoutError:
            raise exceptions.TimeoutError("The server did not answer in time.") from None
        return replies

    async def listen(self, seconds: float) -> Any:
        return await self._connection.read_response(timeout=seconds, push_request=True)

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)


class Tasks:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        # The loop itself keeps only weak references to its tasks.
        self._running: set[asyncio.Task[Any]] = set()

    def latch(self) -> Latch:
        return _Latch(self._loop)

    def wire(self, connection: Any) -> Wire:
        return _Wire(connection)

    def at(self, when: float, action: Callable[[], None]) -> Timer:
        return self._loop.call_later(when - monotonic(), action)

    def spawn(self, job: Job[None], name: str) -> None:
        # An empty context, or a long-lived task would keep one request's variables alive.
        task = self._loop.create_task(job, name=f"dlock-{name}", context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    def notify(self, callback: Callable[[], object]) -> None:
        def deliver() -> None:
            if inspect.isawaitable(result := callback()):
                self.spawn(settle(result), "notice")

        self._loop.call_soon(deliver)
