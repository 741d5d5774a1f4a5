"""Sends renewals and clean-ups to one server, in pipelines."""

import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, Protocol

from redis import exceptions

from ._runtime import Command, Job, Mailbox, Runtime

# A second worker, so that one silent connection does not stop every renewal.
WORKERS = 2
_BATCH = 200
_LINGER = 2.0


class Chore(Protocol):
    def commands(self) -> Sequence[Command]:
        """Nothing, if it is no longer needed."""

    def patience(self) -> float:
        """How many seconds to wait for the replies."""

    def done(self, sent: float, replies: Sequence[Any]) -> None:
        """A failure comes as an exception in the place of each reply."""


class Background:
    def __init__(
        self, runtime: Runtime, exchange: Callable[[Sequence[Command], float], Job[list[Any]]]
    ) -> None:
        self._runtime = runtime
        self._exchange = exchange
        self._chores: Mailbox[Chore] = Mailbox(runtime)
        self._vacancies = threading.Semaphore(WORKERS)

    def submit(self, chore: Chore) -> None:
        if not self._chores.put(chore):
            self._hire()

    def _hire(self) -> None:
        if self._vacancies.acquire(blocking=False):
            self._runtime.spawn(self._work(), "background")

    async def _work(self) -> None:
        try:
            while await self._send_batch():
                pass
        finally:
            self._vacancies.release()
        if self._chores:
            self._hire()

    async def _send_batch(self) -> bool:
        if (first := await self._chores.get(monotonic() + _LINGER)) is None:
            return False
        chores = [first, *self._chores.drain(_BATCH)]
        batch = [(chore, commands) for chore in chores if (commands := chore.commands())]
        if not batch:
            return True
        everything = [command for _, commands in batch for command in commands]
        replies: list[Any] = [exceptions.ConnectionError("Interrupted.")] * len(everything)
        sent = monotonic()
        try:
            replies = await self._exchange(everything, sent + min(c.patience() for c, _ in batch))
        except Exception as error:
            replies = [error] * len(everything)
        finally:
            rest = iter(replies)
            for chore, commands in batch:
                chore.done(sent, [next(rest) for _ in commands])
        return True
