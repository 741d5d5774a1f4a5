"""Requests whose outcomes come by DLOCK.POLL, and the loop that polls each node."""

import itertools
import math
import os
from collections.abc import Sequence
from time import monotonic
from typing import Any

from ._errors import Failure, LockRefused, refusal
from ._link import LONGEST_POLL, Link
from ._runtime import Action, Crew, Runtime, logger, sleep
from ._terms import Key

LONGEST_PAUSE = 0.25
# By then the server has forgotten a session that nobody has used.
_FORGOTTEN_AFTER = 10

# An outcome is [number, status, value, waited, left].
Outcome = Sequence[Any]


def failure_of(news: Outcome | Failure) -> Failure | None:
    if isinstance(news, Failure):
        # The poll has failed. The server has not answered this request, so there is no code.
        return Failure(news.kind, str(news))
    status = news[1]
    if status == b"OK" or status == "OK":
        return None
    return refusal(status if isinstance(status, str) else status.decode(errors="replace"))


class Request:
    """It waits for its outcome. If that promises a hold, it then waits for word of the loss."""

    sent = 0.0
    session: "Session | None" = None
    on_news: Action | None = None

    def __init__(self, number: int, client: Any, key: Key) -> None:
        self.number, self.client, self.key = number, client, key
        self.news: list[Outcome | Failure] = []

    def hear(self, news: Outcome | Failure) -> None:
        self.news.append(news)
        if on_news := self.on_news:
            on_news()


class Sessions:
    """One name, which has a session on each node that it has asked."""

    def __init__(self, runtime: Runtime, link: Link) -> None:
        self.runtime, self.link = runtime, link
        self.name = os.urandom(12).hex().encode()
        self.numbers = itertools.count(1)
        self.requests: dict[int, Request] = {}
        self._by_id: dict[int, Session] = {}

    def join(self, request: Request, session_id: int) -> "Session":
        if (session := self._by_id.get(session_id)) is None:
            for old_id, old in self._by_id.copy().items():
                if not old.requests and old.used_at < request.sent - _FORGOTTEN_AFTER:
                    self._by_id.pop(old_id, None)
            session = self._by_id.setdefault(session_id, Session(self, session_id))
        session.used_at, request.session = monotonic(), session
        session.requests[request.number] = request
        return session

    def forget(self, request: Request) -> None:
        request.on_news = None
        if request.session:
            request.session.requests.pop(request.number, None)
        self.requests.pop(request.number, None)


class Session:
    used_at = math.inf

    def __init__(self, sessions: Sessions, session_id: int) -> None:
        self._sessions, self._cursor = sessions, session_id
        self.requests: dict[int, Request] = {}
        self.poller = Crew(sessions.runtime, 1, self._poll, self.requests.__len__)

    async def _poll(self) -> None:
        while route := next(iter(self.requests.copy().values()), None):
            try:
                await self._poll_once(route)
            except Failure as failure:
                if failure.is_temporary and failure.code != "NOSESSION":
                    await sleep(self._sessions.runtime, LONGEST_PAUSE)
                else:
                    self._fail(failure)
            except Exception as error:
                logger.exception("A poll failed.")
                self._fail(Failure(LockRefused, f"A poll failed: {error!r}"))

    async def _poll_once(self, route: Request) -> None:
        sessions, link = self._sessions, self._sessions.link
        block = link.longest_poll(route.client)
        words = "DLOCK.POLL", route.key, sessions.name, self._cursor, math.ceil(block * 1000)
        limit = block + LONGEST_POLL
        reply = link.send(route.client, route.key, lambda: words, "poll", math.inf, limit)
        self._cursor, outcomes, *_ = await reply
        self.used_at = monotonic()
        for outcome in outcomes:
            if request := sessions.requests.get(outcome[0]):
                request.hear(outcome)

    def _fail(self, failure: Failure) -> None:
        for number, request in self.requests.copy().items():
            self.requests.pop(number, None)
            request.hear(failure)
