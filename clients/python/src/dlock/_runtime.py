"""What the protocol needs from threads or from asyncio.

The protocol is written once, as coroutines. With threads every wait blocks, so `run` takes a
coroutine to its end in one step.

A signal handler can raise between any two instructions of a user's thread. So that thread takes no
mutex and keeps no count: it changes shared state only by steps that are atomic and safe to repeat.
Whatever needs more happens in the runtime's timers, which run one at a time.
"""

import inspect
import logging
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, Protocol, TypeVar

from ._errors import no_answer

T = TypeVar("T")
Job = Coroutine[Any, Any, T]
Action = Callable[[], object]

logger = logging.getLogger("dlock")


class Latch(Protocol):
    def open(self) -> None:
        """Ends the present wait, or else the next."""

    async def wait(self, until: float) -> None: ...


class Runtime(Protocol):
    def latch(self) -> Latch: ...

    def at(self, when: float, action: Action) -> None:
        """Sets a timer. Its action must not block."""

    def soon(self, action: Action) -> None:
        """Sets a timer for now. Any thread may call this, even from a finalizer."""

    def spawn(self, job: Job[None], then: Action) -> None:
        """Runs the job in the background, and calls `then` however it ends."""

    def notify(self, callback: Action) -> None:
        """Calls a user's function, which may be slow or fail."""

    async def exchange(self, connection: Any, packet: bytes, deadline: float) -> Any:
        """Sends one command, and reads its reply."""

    async def disconnect(self, connection: Any) -> None: ...


def run(job: Job[T]) -> T:
    """Runs a coroutine whose waits all block."""
    try:
        job.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    job.close()
    raise TypeError("A blocking client cannot wait for asyncio code.")


async def resolve(value: Any) -> Any:
    """The result of a library's method, whether it blocks or is `async`."""
    return await value if inspect.isawaitable(value) else value


async def sleep(runtime: Runtime, seconds: float) -> None:
    await runtime.latch().wait(monotonic() + seconds)


class Crew:
    """Keeps up to `size` workers running while there is work."""

    def __init__(
        self, runtime: Runtime, size: int, work: Callable[[], Job[None]], has_work: Action
    ) -> None:
        self._runtime, self._work, self._has_work = runtime, work, has_work
        self._vacancies = size

    def call(self) -> None:
        if self._vacancies:
            self._runtime.soon(self._hire)

    def _hire(self) -> None:
        if self._vacancies and self._has_work():
            try:
                self._runtime.spawn(self._work(), lambda: self._runtime.soon(self._retire))
                self._vacancies -= 1
            except RuntimeError:  # No thread can start for now.
                self._runtime.at(monotonic() + 0.1, self._hire)

    def _retire(self) -> None:
        self._vacancies += 1
        self._hire()


class Lane:
    """Jobs that a few workers take in order."""

    _moved_at = 0.0

    def __init__(self, runtime: Runtime, workers: int) -> None:
        self._runtime = runtime
        self._jobs: list[Callable[[], Job[object]]] = []
        self._crew = Crew(runtime, workers, self._work, self._jobs.__len__)

    def submit(self, job: Callable[[], Job[object]]) -> None:
        self._jobs.append(job)
        self._crew.call()

    async def call(self, work: Callable[[], Job[T]], deadline: float, patience: float) -> T:
        """Waits for a worker while the lane moves, and then for `patience` seconds."""
        done, queued_at, started_at = self._runtime.latch(), monotonic(), 0.0
        results: list[T | Exception] = []

        async def job() -> None:
            nonlocal started_at
            started_at = self._moved_at = monotonic()
            try:
                if started_at < deadline:
                    results.append(await work())
            except Exception as error:
                results.append(error)
            finally:
                results.append(no_answer())  # This counts only if the worker was cancelled.
                done.open()

        try:
            self.submit(job)
            while not results:
                until = min(deadline, (started_at or max(queued_at, self._moved_at)) + patience)
                if monotonic() >= until:
                    break
                await done.wait(until)
        finally:
            deadline = 0  # Nobody waits for the job any more.
        result = results.pop(0) if results else no_answer()
        if isinstance(result, Exception):
            raise result
        return result

    async def _work(self) -> None:
        while True:
            try:
                job = self._jobs.pop(0)
            except IndexError:
                return
            try:
                await job()
            except Exception:
                logger.exception("A job in the background failed.")
