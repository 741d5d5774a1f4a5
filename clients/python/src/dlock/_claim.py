"""One owner's commands about some keys, and when they are sent again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from ._errors import Failure, LockBusy, loss, no_answer, unavailable
from ._link import Purpose
from ._runtime import Job, T, sleep
from ._session import LONGEST_PAUSE, Request, Sessions, failure_of
from ._terms import YEAR_MS, Key, Terms, Word, bytes_of

# How long after the end of a wait its outcome may come.
_LATENESS = 1


@dataclass(slots=True)
class Promise:
    """A request that has succeeded. Whoever gets one must keep or forget the request."""

    request: Request
    value: int
    span_ms: int
    until: float


class Claim:
    # Acquires that may yet take the lock, or have taken it without our knowledge.
    unanswered = 0
    token = 0

    def __init__(self, sessions: Sessions, client: Any, terms: Terms, owner: str) -> None:
        self.client, self.terms, self.owner = client, terms, owner
        self.timeout = terms.timeout_ms / 1000
        self._owner = bytes_of(owner)  # A label is UTF-8, whatever the client's encoding is.
        self._sessions = sessions
        self._requests: set[Request] = set()

    @property
    def name(self) -> str:
        keys = self.terms.keys
        return repr(keys[0]) + (f" and {len(keys) - 1} more" if len(keys) > 1 else "")

    def _start(self, verb: str, keys: Sequence[Key]) -> tuple[Word, ...]:
        if len(keys) == 1:
            return "DLOCK." + verb, keys[0], self._owner
        return "DLOCK.M" + verb, len(keys), *keys, self._owner

    def send(self, words: Sequence[Word], purpose: Purpose, deadline: float) -> Job[Any]:
        link, key = self._sessions.link, self.terms.keys[0]
        return link.send(self.client, key, lambda: words, purpose, deadline, self.timeout / 2)

    async def _ask(
        self, compose: Callable[[], Sequence[Word]], purpose: Purpose, deadline: float
    ) -> Promise:
        """Sends a command in the session, and waits for its outcome."""
        sessions, key = self._sessions, self.terms.keys[0]
        request = Request(next(sessions.numbers), self.client, key)

        def words() -> Sequence[Word]:
            request.sent, start = monotonic(), compose()
            # In this order, a caller that has given up either counts the command or stops it.
            if request not in self._requests or (purpose == "take" and self.terms.is_withdrawn):
                raise no_answer()
            return *start, b"SESSION", sessions.name, request.number

        try:
            self._requests.add(request)
            sessions.requests[request.number] = request
            limit = self.timeout / 2
            outcome = await sessions.link.send(self.client, key, words, purpose, deadline, limit)
            session = sessions.join(request, outcome[0])
            if outcome[1] == b"PENDING" or outcome[1] == "PENDING":
                latch = sessions.runtime.latch()
                request.on_news = latch.open
                session.poller.call()
                if not request.news:
                    await latch.wait(deadline)
                if not request.news:
                    raise no_answer()
                outcome = request.news.pop(0)
            if failure := failure_of(outcome):
                raise failure
            if not outcome[4]:
                raise unavailable("The server promised no time.")
            span_ms = outcome[3] + outcome[4]
            # The margin is for the drift of clocks.
            return Promise(request, outcome[2], span_ms, request.sent + (span_ms * 0.99 - 2) / 1000)
        except BaseException:
            self.forget(request)
            raise

    def forget(self, request: Request) -> None:
        self._sessions.forget(request)
        self._requests.discard(request)

    def forget_all(self) -> None:
        for request in self._requests.copy():
            self.forget(request)

    def interrupt(self) -> None:
        """Fails an acquire that waits for its outcome. Nothing happens to a hold."""
        for request in () if self.token else self._requests.copy():
            request.hear(Failure(LockBusy, "The request was withdrawn."))

    async def persist(
        self,
        attempt: Callable[[float], Job[T]],
        limit: float | None = None,
        may_pass: Callable[[Failure], bool] = lambda failure: failure.is_temporary,
    ) -> T:
        """Repeats an attempt while its failure may pass. It is given the deadline."""
        deadline, pause = monotonic() + (limit or self.timeout), 0.005
        while True:
            try:
                return await attempt(deadline)
            except Failure as failure:
                if not may_pass(failure) or monotonic() + pause >= deadline:
                    raise
            await sleep(self._sessions.runtime, pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def acquire(self, holding: Sequence[int]) -> Promise:
        terms = self.terms
        wait = math.inf if terms.wait_ms is None else terms.wait_ms / 1000
        wait_ends = monotonic() + wait
        fixed = *self._start("ACQUIRE", terms.keys), terms.lease_ms, b"IDEMPOTENT", *terms.options
        if holding:
            fixed += b"HOLDING", len(holding), *holding

        def compose() -> Sequence[Word]:
            self.unanswered += 1
            left_ms = min((wait_ends - monotonic()) * 1000, YEAR_MS)
            return (*fixed, b"WAIT", math.ceil(left_ms)) if left_ms > 0 else fixed

        async def attempt(deadline: float) -> Promise:
            before = self.unanswered
            try:
                promise = await self._ask(compose, "take", deadline)
            except Failure as failure:
                if failure.code and not failure.is_temporary:
                    self.unanswered = before
                if failure.code == "WRONGTYPE" and terms.foreign_is_busy:
                    raise Failure(LockBusy, "The key has another kind of lock.") from failure
                raise
            if promise.until - monotonic() < terms.lease_ms / 3000:
                self.forget(promise.request)  # To ask again renews it.
                raise unavailable("Most of the lease had passed before the grant arrived.")
            self.token = promise.value
            self.unanswered = before
            return promise

        def may_pass(failure: Failure) -> bool:
            # The server does not wait for another kind of lock, or for more than a year.
            is_early = failure.code in ("TIMEOUT", "GRACE", "") and monotonic() < wait_ends
            is_busy = is_early and issubclass(failure.kind, LockBusy)
            return (failure.is_temporary or is_busy) and not terms.is_withdrawn

        return await self.persist(attempt, wait + _LATENESS if wait else None, may_pass)

    async def resume(self, token: int) -> Promise:
        words = *self._start("RENEW", self.terms.keys), self.terms.lease_ms, b"TOKEN", token
        promise = await self.persist(lambda end: self._ask(lambda: words, "take", end))
        self.token = token
        return promise

    def change(
        self, verb: str, keys: Sequence[Key], rest: Sequence[Word], end: float
    ) -> Job[Promise]:
        words = *self._start(verb, keys), *rest, b"TOKEN", self.token
        return self._ask(lambda: words, "hold", end)

    async def release(self, deadline: float) -> None:
        words = *self._start("RELEASE", self.terms.keys), b"TOKEN", self.token, b"DEPTH", b"0"
        depths = await self.send(words, "hold", deadline)
        if isinstance(depths, list) and None in depths:
            raise loss("one of the keys was no longer held")

    async def let_go(self) -> None:
        """Ends whatever the owner has, and whatever a late request of it would take."""
        if self.unanswered:
            await self.send(self._start("ABANDON", self.terms.keys), "hold", math.inf)
        elif self.token:
            await self.release(math.inf)
