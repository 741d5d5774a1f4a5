"""A few connections to one server, outside the user's pool."""

from asyncio import CancelledError
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol

from redis import exceptions

from ._errors import FAILURES
from ._runtime import Command, Job, Mailbox, Runtime, Wire

Connect = Callable[[float], Job[Wire]]

_LINGER = 0.2


class Sender(Protocol):
    # How many of its commands were sent and got no reply.
    unanswered: int


class Pool:
    def __init__(
        self,
        runtime: Runtime,
        connect: Connect,
        size: int,
        on_break: Callable[[], None] = lambda: None,
    ) -> None:
        self._runtime = runtime
        self._connect = connect
        self._size = size
        self._on_break = on_break
        self._turns = Mailbox(runtime, [True] * size)
        self._idle: list[Wire] = []
        self._generation = 0
        self._closed = False

    async def exchange(
        self, commands: Sequence[Command], deadline: float, sender: Sender | None
    ) -> list[Any]:
        # A command that starts at the last moment would only time out and break a connection.
        if not await self._turns.get(deadline - (deadline - monotonic()) / 4):
            raise exceptions.TimeoutError("The server did not answer earlier commands in time.")
        try:
            wire = self._take() or await self._open(deadline)
        except BaseException:
            self._turns.put(True)
            raise
        if sender:
            sender.unanswered += 1
        return await self._use(wire, commands, deadline, sender, self._generation)

    async def _use(
        self,
        wire: Wire,
        commands: Sequence[Command],
        deadline: float,
        sender: Sender | None,
        generation: int,
    ) -> list[Any]:
        """Ends the caller's turn."""
        try:
            replies = await wire.exchange(commands, deadline)
        except BaseException as error:
            if isinstance(error, CancelledError) and sender and commands:
                # To close the connection would end the places of other waiters.
                await self._finish(self._use(wire, (), deadline, sender, generation))
                raise
            self._turns.put(True)
            await wire.close()
            if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError):
                # The idle connections have probably met the same fate.
                await self.clear()
            else:
                self._on_break()
            raise
        if sender:
            sender.unanswered -= 1
        try:
            await self._put_back(wire, generation)
        finally:
            self._turns.put(True)
        return replies

    async def _finish(self, reading: Job[list[Any]]) -> None:
        """Reads a cancelled caller's replies, if possible before its clean-up is sent."""
        finished = self._runtime.latch()

        async def read() -> None:
            with suppress(*FAILURES):
                await reading
            finished.open()

        self._runtime.spawn(read(), "reply")
        await finished.wait(monotonic() + _LINGER)

    def _take(self) -> Wire | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    async def _put_back(self, wire: Wire, generation: int) -> None:
        if generation == self._generation and not self._closed:
            self._idle.append(wire)
        else:
            await wire.close()
            self._on_break()

    async def _open(self, deadline: float) -> Wire:
        """Connects in the background, since no time-out covers DNS or a whole handshake."""
        outcome: Mailbox[Wire | Exception] = Mailbox(self._runtime)
        wanted = True

        async def connect() -> None:
            try:
                wire = await self._connect(max(1, deadline - monotonic()))
            except Exception as error:
                outcome.put(error)
                return
            if wanted:
                outcome.put(wire)
            elif len(self._idle) < self._size:
                await self._put_back(wire, self._generation)
            else:
                await wire.close()

        self._runtime.spawn(connect(), "connect")
        try:
            result = await outcome.get(deadline)
        finally:
            wanted = False
        if result is None:
            raise exceptions.TimeoutError("Could not connect to the server in time.")
        if isinstance(result, Exception):
            raise result
        return result

    async def clear(self) -> None:
        self._generation += 1
        await self.drop_idle()
        self._on_break()

    async def drop_idle(self) -> None:
        while wire := self._take():
            await wire.close()

    async def close(self) -> None:
        """Later commands still work, but each closes its connection."""
        self._closed = True
        self._on_break = lambda: None
        await self.clear()
