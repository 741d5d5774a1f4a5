"""Takes a lock, by the rules in docs/writing-a-client.md."""

import math
from collections.abc import Callable, Hashable, Sequence
from time import monotonic
from typing import Any

from ._claim import FIRST_PAUSE, LONGEST_PAUSE, Claim
from ._engine import Server
from ._errors import FAILURES, LockBusy, LockLost, code, ends_hold, explain, lost, passes, sentence
from ._lease import Lease, sure_until
from ._runtime import Command, Mailbox
from ._sweep import withdraw
from ._terms import Terms

_RESEND_EVERY = 2.0
# A crowd resends less often, or that would take all the time of an event loop.
_RESENDS_A_SECOND = 250
# A waiter that has a place must soon be back to read its messages.
_RESEND_PATIENCE = 0.2
_KEEP_MS = 3_000
_LONGEST_QUEUE = 3600.0
_SUBSCRIBE_WAIT = 1.0
# How far past the end of a wait its commands may run, and the least time for the last try.
_OVERTIME = 0.6
_LAST_TRY = 0.2
_CONFIRMATIONS = 3

Holding = Callable[[Hashable], Sequence[int]]


async def resume(claim: Claim, token: int, lease_ms: int) -> Lease:
    try:
        return await _confirm(claim, token, lease_ms, monotonic() + claim.timeout)
    except LockLost:
        raise
    except FAILURES as error:
        if ends_hold(error):
            raise lost(sentence(error), claim.name) from error
        raise explain(error, claim.name) from error


async def _confirm(claim: Claim, token: int, lease_ms: int, deadline: float) -> Lease:
    for _ in range(_CONFIRMATIONS):
        sent, left_ms = await claim.call([claim.renew(token, lease_ms)], deadline)
        if monotonic() < sure_until(sent, left_ms):
            return Lease(claim, token, lease_ms, sent, left_ms)
    raise lost("the lease is shorter than the server takes to reply", claim.name)


class Acquisition:
    def __init__(self, claim: Claim, terms: Terms, holding: Holding = lambda _: ()) -> None:
        self._claim = claim
        self._terms = terms
        self._holding = holding
        self._first = monotonic()
        self._deadline = math.inf if terms.wait_ms is None else self._first + terms.wait_ms / 1000
        self._may_queue = True
        # Whether the server may have a place or a hold for this owner.
        self._known = False

    async def run(self) -> Lease:
        claim = self._claim
        try:
            if self._terms.wait_ms == 0:
                return await self._try(self._first + claim.timeout)
            return await self._wait() or await self._try(self._limit(at_least=_LAST_TRY))
        except GeneratorExit:
            raise
        except BaseException as error:
            if self._known or claim.unanswered:
                await withdraw(claim)
            if isinstance(error, FAILURES) and not isinstance(error, LockLost):
                raise explain(error, claim.name) from error
            raise

    def _limit(self, at_least: float = 0) -> float:
        now = monotonic()
        return min(now + self._claim.timeout, max(self._deadline + _OVERTIME, now + at_least))

    def _command(self, address: Hashable, *waiting: Any) -> Command:
        terms = self._terms
        tokens = self._holding(address)
        holding = (b"HOLDING", len(tokens), *tokens) if tokens else ()
        return self._claim.command(
            b"ACQUIRE", terms.lease_ms, b"IDEMPOTENT", *terms.words, *holding, *waiting
        )

    async def _try(self, limit: float) -> Lease:
        """One plain try, whose reply tells a busy lock from a grace."""
        claim = self._claim
        try:
            address = claim.engine.topology.locate(claim.keys[0])
        except FAILURES:
            address = None
        was_known, self._known = self._known, True
        leave = [claim.cancel()] if was_known else []
        try:
            sent, token = await claim.call([*leave, self._command(address)], limit, acquires=True)
        except FAILURES as error:
            if not self._is_foreign(error):
                self._known = was_known
                raise
            token = None
        self._known = token is not None
        if token is not None and (lease := await self._accept(token, sent, limit)):
            return lease
        raise LockBusy(f"The lock {claim.name} is busy.")

    async def _wait(self) -> Lease | None:
        """Returns None when the time has run out."""
        claim = self._claim
        waiting = claim.engine.waiters.waiting
        mailbox = waiting[claim.owner] = Mailbox(claim.engine.runtime)
        pause = FIRST_PAUSE
        granted = 0
        expects_message = False
        try:
            while granted or monotonic() < self._deadline:
                queued = False
                try:
                    sent = self._first
                    if not granted:
                        sent, granted, queued = await self._ask(expects_message)
                    if granted and (lease := await self._accept(granted, sent, self._limit())):
                        return lease
                except FAILURES as error:
                    if self._is_foreign(error):
                        pause = LONGEST_PAUSE
                    elif not passes(error) and code(error) != "GRACE":
                        raise
                rest = max(_RESEND_EVERY, len(waiting) / _RESENDS_A_SECOND) if queued else pause
                pause = FIRST_PAUSE if queued else min(2 * pause, LONGEST_PAUSE)
                message = await mailbox.get(min(monotonic() + rest, self._deadline))
                granted = max([message or 0, *mailbox.drain(len(mailbox))])
                expects_message = queued and message is None
        finally:
            waiting.pop(claim.owner, None)
        return None

    async def _ask(self, expects_message: bool) -> tuple[float, int, bool]:
        """Returns when it asked, the token or 0, and whether a message will end the wait."""
        server = self._claim.engine.server(self._claim.keys[0])
        patience = _RESEND_PATIENCE if expects_message else _LONGEST_QUEUE
        # The command's time limit starts after this wait, so a crowd is not taken for a fault.
        if not await server.turns_to_ask.get(min(monotonic() + patience, self._deadline)):
            return self._first, 0, expects_message
        try:
            return await self._ask_now(server, expects_message)
        finally:
            server.turns_to_ask.put(True)

    async def _ask_now(self, server: Server, expects_message: bool) -> tuple[float, int, bool]:
        claim = self._claim
        subscription = server.subscription
        queue = self._may_queue and await subscription.ready(
            min(self._first + min(_SUBSCRIBE_WAIT, claim.timeout), self._deadline)
        )
        sent = monotonic()
        if queue:
            queue_ms = max(1, math.ceil(min(self._deadline - sent, _LONGEST_QUEUE) * 1000))
            command = self._command(server.address, b"QUEUE", queue_ms, subscription.channel)
        else:
            command = self._command(server.address, b"KEEP", _KEEP_MS)
        was_known, self._known = self._known, True
        try:
            [reply] = await server.exchange(server.places, [command], self._limit(), claim)
        except FAILURES:
            self._known = was_known
            raise
        if isinstance(reply, Exception):
            self._known = was_known
            if queue and code(reply) == "NOPERM":
                # If it is not the channel that is forbidden, the next try says so.
                self._may_queue = False
                return sent, 0, False
            raise reply
        if reply and expects_message:
            subscription.doubt(sent)
        return sent, reply or 0, queue and not reply

    async def _accept(self, token: int, sent: float, limit: float) -> Lease | None:
        """Confirms a grant that may be old. Returns None if it has ended."""
        claim, lease_ms = self._claim, self._terms.lease_ms
        left_ms: float = lease_ms
        if (max_hold_ms := self._terms.max_hold_ms) is not None:
            left_ms = min(left_ms, max_hold_ms - (sent - self._first) * 1000)
        now = monotonic()
        if left_ms - (now - sent) * 1000 >= lease_ms * 2 / 3 and now < sure_until(sent, left_ms):
            return Lease(claim, token, lease_ms, sent, left_ms)
        try:
            return await _confirm(claim, token, lease_ms, max(limit, now + _LAST_TRY))
        except FAILURES as error:
            # LockLost means that no later grant would last long enough either.
            if not ends_hold(error) or isinstance(error, LockLost):
                raise
            return None

    def _is_foreign(self, error: Exception) -> bool:
        return self._terms.foreign_is_busy and code(error) == "WRONGTYPE"
