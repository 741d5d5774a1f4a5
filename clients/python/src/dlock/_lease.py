"""A granted hold: how long it is sure to last, its renewal, its loss and its release."""

import os
import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from ._claim import LONGEST_PAUSE, Claim
from ._errors import FAILURES, ends_hold, explain, lost, passes, sentence
from ._runtime import Command, Timer
from ._sweep import Sweep, withdraw

_LEAST_PATIENCE = 0.5


def sure_until(sent: float, left_ms: float) -> float:
    """The end of the time that the server gave, less an allowance for clock drift."""
    return sent + (left_ms * 0.99 - 2) / 1000


class Lease:
    def __init__(
        self, claim: Claim, token: int, lease_ms: int, sent: float, left_ms: float
    ) -> None:
        self.claim = claim
        self.token = token
        self._lease_ms = lease_ms
        self._confirmed = sent
        self._until = sure_until(sent, left_ms)
        self._pid = os.getpid()
        self._mutex = threading.Lock()
        self._timer: Timer | None = None
        self._renews = False
        self._on_lost: Callable[[], object] | None = None
        self._last_failure = ""
        self._loss: str | None = None
        self._ended = False
        self._detached = False

    def start(self, renew: bool, on_lost: Callable[[], object] | None = None) -> None:
        self._renews, self._on_lost = renew, on_lost
        with self._mutex:
            self._plan(self._confirmed + self._lease_ms / 3000)

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    @property
    def left_ms(self) -> int:
        if self._loss or self.inherited or (self._ended and not self._detached):
            return 0
        return max(0, int((self._until - monotonic()) * 1000))

    @property
    def active(self) -> bool:
        """Whether it is ours to renew and to release, and has time left."""
        return not (self._ended or self._loss or self.inherited) and monotonic() < self._until

    @property
    def lost(self) -> bool:
        return bool(self._loss) or not (self._ended or self.active)

    # The next four need the mutex.

    def _plan(self, renewal: float) -> None:
        if self._renews and renewal < self._until:
            self._set_timer(renewal, self._renewal_due)
        else:
            self._set_timer(self._until, self._expiry_due)

    def _set_timer(self, when: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.claim.engine.runtime.at(when, action)

    def _still_held(self) -> bool:
        if not (self._ended or self._loss) and monotonic() >= self._until:
            self._lose(f"the lease ran out{self._last_failure}")
        return not (self._ended or self._loss)

    def _lose(self, reason: str) -> None:
        self._loss = reason
        if self._timer:
            self._timer.cancel()
        if self._on_lost:
            self.claim.engine.runtime.notify(self._on_lost)

    def _renewal_due(self) -> None:
        with self._mutex:
            if not self._still_held():
                return
            # The holder is told on time even if the renewal gets no reply.
            self._set_timer(self._until, self._expiry_due)
        self.claim.engine.submit(self.claim.keys[0], self)

    def _expiry_due(self) -> None:
        with self._mutex:
            # An event loop may run a timer a little early.
            if self._still_held():
                self._plan(self._confirmed + self._lease_ms / 3000)

    def commands(self) -> Sequence[Command]:
        return [self.claim.renew(self.token, self._lease_ms)] if self.active else []

    def patience(self) -> float:
        # Half, which leaves time to try another connection.
        return min(self.claim.timeout, max(_LEAST_PATIENCE, (self._until - monotonic()) / 2))

    def done(self, sent: float, replies: Sequence[Any]) -> None:
        [reply] = replies
        with self._mutex:
            if not self._still_held():
                return
            if ends_hold(reply):
                self._lose(sentence(reply))
            elif isinstance(reply, Exception):
                self._last_failure = f", after a renewal failed: {sentence(reply)}"
                self._plan(monotonic() + min(LONGEST_PAUSE, self._lease_ms / 10_000))
            else:
                if sent >= self._confirmed:
                    self._confirmed, self._until = sent, sure_until(sent, reply)
                self._last_failure = ""
                self._plan(self._confirmed + self._lease_ms / 3000)

    def _error(self) -> Exception:
        if self.inherited:
            return lost("the hold belongs to the parent process", self.claim.name)
        with self._mutex:
            self._still_held()
        return lost(self._loss or "the hold was released or detached", self.claim.name)

    async def renew(self, lease_ms: int) -> int:
        if not self.active:
            raise self._error()
        try:
            sent, reply = await self.claim.call([self.claim.renew(self.token, lease_ms)])
        except FAILURES as error:
            if not ends_hold(error):
                raise explain(error, self.claim.name) from error
            sent, reply = monotonic(), error
        self.done(sent, [reply])
        if not self.active:
            raise self._error()
        return int(reply)

    def _end(self) -> None:
        with self._mutex:
            # From here on, the caller learns of a loss from the call that it is making.
            self._on_lost = None
            self._still_held()
            self._ended = True
            if self._timer:
                self._timer.cancel()
                self._timer = None

    def detach(self) -> None:
        if self._detached:
            return
        if not self.active:
            raise self._error()
        self._detached = True
        self._end()

    async def release(self) -> None:
        """It may be called again after a failure."""
        if self.inherited or self._detached:
            return
        claim = self.claim
        self._end()
        if self._loss:
            # The server may still have it, or some of its keys.
            await withdraw(claim, self.token)
            raise self._error()
        try:
            _, reply = await claim.call([claim.release(self.token)])
        except FAILURES as error:
            if claim.unanswered or passes(error):
                Sweep(claim, self.token).start()
            if not ends_hold(error):
                raise explain(error, claim.name) from error
            self._loss = sentence(error)
            raise self._error() from error
        except GeneratorExit:
            raise
        except BaseException:
            await withdraw(claim, self.token)
            raise
        if claim.unanswered:
            Sweep(claim, self.token).start()
        if isinstance(reply, list) and None in reply:
            self._loss = "one of the keys was no longer held"
            raise self._error()
