"""What differs between threads and asyncio.

Every decision is written once, as a coroutine that waits only through a `Runtime`. With threads
those waits block and never suspend, so the coroutine runs to its end on the caller's thread.
All moments are values of `time.monotonic()`.
"""

import inspect
import logging
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
Command = tuple[Any, ...]
Job = Coroutine[Any, Any, T]

logger = logging.getLogger("dlock")


class Latch(Protocol):
    """Wakes one waiter, once."""

    def open(self) -> None: ...

    async def wait(self, until: float) -> None: ...


class Timer(Protocol):
    def cancel(self) -> None: ...


class Wire(Protocol):
    """An open connection of redis-py, with our time limits."""

    async def send(self, commands: Sequence[Command], deadline: float) -> None: ...

    async def exchange(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        """One reply for each command. An error reply is returned, not raised.

        After a cancellation, a call with no commands reads the replies that are still due.
        """

    async def listen(self, seconds: float) -> Any:
        """The next Pub/Sub message, or None."""

    async def close(self) -> None: ...


class Runtime(Protocol):
    def latch(self) -> Latch: ...

    def wire(self, connection: Any) -> Wire: ...

    def at(self, when: float, action: Callable[[], None]) -> Timer:
        """Runs `action` on the scheduler, which it must not block."""

    def spawn(self, job: Job[None], name: str) -> None: ...

    def notify(self, callback: Callable[[], object]) -> None:
        """Runs the user's code, apart from the caller."""


async def settle(result: Any) -> Any:
    """The result of a method that redis-py has in both a blocking and an asyncio form."""
    return await result if inspect.isawaitable(result) else result


def pack(connection: Any, commands: Sequence[Command]) -> list[bytes]:
    """Faster than redis-py's packer, which calls its encoder even for bytes and numbers."""
    parts = []
    for command in commands:
        parts.append(b"*%d\r\n" % len(command))
        for word in command:
            if type(word) is not bytes:
                word = b"%d" % word if type(word) is int else connection.encoder.encode(word)
            parts.append(b"$%d\r\n%b\r\n" % (len(word), word))
    return [b"".join(parts)]


async def sleep(runtime: Runtime, until: float) -> None:
    await runtime.latch().wait(until)


class Mailbox(Generic[T]):
    """A queue that serves its takers in order of arrival."""

    def __init__(self, runtime: Runtime, items: Sequence[T] = ()) -> None:
        self._runtime = runtime
        self._mutex = threading.Lock()
        self._items = deque(items)
        self._takers: OrderedDict[Latch, list[T]] = OrderedDict()

    def put(self, item: T) -> bool:
        """Returns whether somebody was waiting for it."""
        with self._mutex:
            if not self._takers:
                self._items.append(item)
                return False
            latch, hand = self._takers.popitem(last=False)
            hand.append(item)
        latch.open()
        return True

    async def get(self, until: float) -> T | None:
        with self._mutex:
            if self._items:
                return self._items.popleft()
            latch = self._runtime.latch()
            hand = self._takers[latch] = []
        try:
            try:
                await latch.wait(until)
            finally:
                with self._mutex:
                    self._takers.pop(latch, None)
        except BaseException:
            if hand:
                self.put(hand[0])
            raise
        return hand[0] if hand else None

    def drain(self, most: int) -> list[T]:
        with self._mutex:
            return [self._items.popleft() for _ in range(min(most, len(self._items)))]

    def __len__(self) -> int:
        return len(self._items)
