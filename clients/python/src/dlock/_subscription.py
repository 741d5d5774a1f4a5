"""The one subscription on which a server tells all our waiters how their waits end."""

import threading
import uuid
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from redis import exceptions

from ._errors import FAILURES, passes
from ._pool import Connect
from ._runtime import Mailbox, Runtime, Wire, sleep

_POLL = 0.5
_CONNECT_TIMEOUT = 2.0
_PAUSE_AFTER_FAILURE = 0.2
_PAUSE_AFTER_REFUSAL = 10.0


class Audience(Protocol):
    def deliver(self, owner: str, token: int) -> None:
        """`token` is 0 for any outcome but a grant."""

    def wake(self) -> None: ...

    def __len__(self) -> int: ...


class Subscription:
    def __init__(
        self, runtime: Runtime, connect: Connect, audience: Audience, alive: Callable[[], bool]
    ) -> None:
        self.channel = f"dlock:{uuid.uuid4()}".encode()
        self._runtime = runtime
        self._connect = connect
        self._audience = audience
        self._alive = alive
        self._running = threading.Lock()
        self._confirmed = False
        self._settled: Mailbox[bool] = Mailbox(runtime, [True])
        self._not_before = 0.0
        self._heard = 0.0
        # Unless a message has come since the first moment, reconnect at the second.
        self._doubt: tuple[float, float] | None = None

    async def ready(self, until: float) -> bool:
        """Whether messages will arrive. It subscribes if need be, and waits for a first attempt."""
        if self._confirmed:
            return True
        if monotonic() >= self._not_before and self._running.acquire(blocking=False):
            self._settled = Mailbox(self._runtime)
            self._runtime.spawn(self._run(), "subscription")
        settled = self._settled
        if await settled.get(until):
            settled.put(True)
        return self._confirmed

    def doubt(self, since: float) -> None:
        """A message was due at about `since`. It may still be on its way."""
        self._doubt = self._doubt or (since, monotonic() + _POLL)

    def restart(self) -> None:
        if self._confirmed:
            self._doubt = (float("inf"), 0)

    async def _run(self) -> None:
        try:
            while True:
                pause = _PAUSE_AFTER_FAILURE
                try:
                    await self._serve()
                except FAILURES as error:
                    if isinstance(error, exceptions.ResponseError) and not passes(error):
                        pause = _PAUSE_AFTER_REFUSAL
                        self._not_before = monotonic() + pause
                self._settle()
                if pause == _PAUSE_AFTER_REFUSAL or not self._audience:
                    return
                await sleep(self._runtime, monotonic() + pause)
        finally:
            self._settle()
            self._running.release()

    def _settle(self) -> None:
        if not self._settled:
            self._settled.put(True)

    async def _serve(self) -> None:
        wire = await self._connect(_CONNECT_TIMEOUT)
        try:
            await wire.send([("SUBSCRIBE", self.channel)], monotonic() + _CONNECT_TIMEOUT)
            if await wire.listen(_CONNECT_TIMEOUT) is None:
                return
            self._doubt, self._confirmed = None, True
            self._settle()
            await self._listen(wire)
        finally:
            was_confirmed, self._confirmed = self._confirmed, False
            if was_confirmed:
                self._audience.wake()
            await wire.close()

    async def _listen(self, wire: Wire) -> None:
        while self._alive():
            message = await wire.listen(_POLL)
            if message and message[0] == b"message":
                self._heard = monotonic()
                words = message[2].split(b" ", 3)
                if len(words) == 4 and words[0].isdigit():
                    token = int(words[0]) if words[1] == b"granted" else 0
                    self._audience.deliver(words[2].decode(errors="replace"), token)
            if doubt := self._doubt:
                if self._heard >= doubt[0]:
                    self._doubt = None
                elif monotonic() >= doubt[1]:
                    return
