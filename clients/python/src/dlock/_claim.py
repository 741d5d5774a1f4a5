"""One owner's dealings with the server about some keys."""

import os
import re
import socket
from collections.abc import Sequence
from time import monotonic
from typing import Any

from redis import exceptions

from ._engine import Engine
from ._errors import FAILURES, passes
from ._runtime import Command, sleep
from ._terms import Key

FIRST_PAUSE = 0.005
LONGEST_PAUSE = 0.1

_HOST = re.sub(r"[^!-9;-~]", "_", socket.gethostname())


def new_owner() -> str:
    return f"{_HOST}:{os.getpid()}:{os.urandom(16).hex()}"


class Claim:
    def __init__(
        self, client: Any, engine: Engine, keys: tuple[Key, ...], owner: str, timeout_ms: int
    ) -> None:
        # The engine works only while somebody refers to the client.
        self.client = client
        self.engine = engine
        self.keys = keys
        self.owner = owner
        self.timeout = timeout_ms / 1000
        # Acquires that got no reply, and so may still reach the server.
        self.unanswered = 0

    @property
    def name(self) -> str:
        more = f" and {len(self.keys) - 1} more" if len(self.keys) > 1 else ""
        return f"{self.keys[0]!r}{more}"

    def command(self, verb: bytes, *rest: Any) -> Command:
        """Fixed words are bytes, since encoding is much of the cost of a command."""
        if len(self.keys) == 1:
            return (b"DLOCK." + verb, self.keys[0], self.owner, *rest)
        return (b"DLOCK.M" + verb, len(self.keys), *self.keys, self.owner, *rest)

    def cancel(self) -> Command:
        return (b"DLOCK.CANCEL", self.keys[0], self.owner)

    def renew(self, token: int, lease_ms: int) -> Command:
        return self.command(b"RENEW", lease_ms, b"TOKEN", token)

    def release(self, token: int | None) -> Command:
        if token is None:
            return self.command(b"RELEASE")
        return self.command(b"RELEASE", b"TOKEN", token, b"DEPTH", b"0")

    async def call(
        self, commands: Sequence[Command], deadline: float | None = None, *, acquires: bool = False
    ) -> tuple[float, Any]:
        """Resends until the deadline. Returns when the last command was sent, and its reply."""
        deadline = deadline or monotonic() + self.timeout
        pause = FIRST_PAUSE
        cause: Exception | None = None
        while True:
            sent = monotonic()
            # A firewall drops idle connections in silence, so leave time to try a new one.
            limit = deadline if cause else min(deadline, sent + max(1, (deadline - sent) / 2))
            try:
                server = self.engine.server(self.keys[0])
                sender = self if acquires else None
                replies = await server.exchange(server.calls, commands, limit, sender)
                for reply in replies:
                    if isinstance(reply, Exception) and (reply is replies[-1] or passes(reply)):
                        raise reply
                return sent, replies[-1]
            except FAILURES as error:
                if not passes(error):
                    raise
                # The last try is often cut short, and then says less than the one before.
                if cause is None or not isinstance(error, exceptions.TimeoutError):
                    cause = error
            if monotonic() + pause >= deadline:
                raise cause
            await sleep(self.engine.runtime, monotonic() + pause)
            pause = min(2 * pause, LONGEST_PAUSE)
