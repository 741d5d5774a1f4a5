"""Makes sure that an owner that has given up neither waits nor holds."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from ._claim import Claim
from ._errors import FAILURES, passes
from ._runtime import Command

_CALLER_WAITS = 0.3
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0
_DURATION = 60.0


async def withdraw(claim: Claim, token: int | None = None) -> None:
    """Tries once for a moment, and leaves the rest to the background."""
    finished = False
    try:
        commands = [claim.cancel(), claim.release(token)]
        await claim.call(commands, monotonic() + min(_CALLER_WAITS, claim.timeout))
        finished = True
    except FAILURES as error:
        finished = not passes(error)
    finally:
        if claim.unanswered or not finished:
            Sweep(claim, token).start()


class Sweep:
    """Repeats CANCEL and RELEASE while an acquire without a reply may still arrive."""

    def __init__(self, claim: Claim, token: int | None = None) -> None:
        self._claim = claim
        self._token = token
        self._pause = _FIRST_PAUSE
        self._until = monotonic() + _DURATION
        self._answered = False
        self._final = False

    def start(self) -> None:
        self._claim.engine.waiters.given_up[self._claim.owner] = self._submit
        self._schedule()

    def _schedule(self) -> None:
        self._claim.engine.runtime.at(monotonic() + self._pause, self._tick)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _tick(self) -> None:
        if self._answered or monotonic() > self._until:
            self._claim.engine.waiters.given_up.pop(self._claim.owner, None)
        else:
            self._schedule()
            self._submit()

    def _submit(self) -> None:
        self._claim.engine.submit(self._claim.keys[0], self)

    def commands(self) -> Sequence[Command]:
        # A late acquire makes a hold with another token.
        token = None if self._claim.unanswered else self._token
        self._final = not self._claim.unanswered
        return [self._claim.cancel(), self._claim.release(token)]

    def patience(self) -> float:
        return min(self._claim.timeout, max(1, self._pause))

    def done(self, sent: float, replies: Sequence[Any]) -> None:
        failed = any(isinstance(reply, Exception) and passes(reply) for reply in replies)
        self._answered = self._final and not failed
