"""The server's rules for locks, with no regard for speed. One caller may use a table at a time."""

import itertools
import math
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from .._errors import loss, refusal
from .._runtime import Action
from .._terms import YEAR_MS

# The status, value, time waited and time left.
Result = tuple[bytes, int, int, int]


def _now() -> int:
    return int(monotonic() * 1000)


@dataclass(eq=False)
class Request:
    keys: list[bytes]
    owner: bytes
    lease_ms: int
    wait_ms: int = 0
    is_shared: bool = False
    limit: float = math.inf
    weight: int = 1
    min_hold_ms: int = 0
    max_hold_ms: int = 100 * YEAR_MS
    holding: set[int] = field(default_factory=set)
    token: int = 0
    depth: int = 0
    session: bytes = b""
    number: int = 0
    since: int = field(default_factory=_now)


@dataclass(eq=False)
class _Hold:
    key: bytes
    request: Request
    token: int
    since: int
    ends: int
    is_shared: bool

    @property
    def blocks_until(self) -> int:
        return max(self.ends, self.since + self.request.min_hold_ms)

    def excludes(self, request: Request) -> bool:
        is_full = self.request.weight + request.weight > request.limit
        return is_full or not (self.is_shared and request.is_shared)


class Table:
    """It tells nobody of a lease that runs out, since the holder's own clock does that first."""

    def __init__(self) -> None:
        self._holds: list[_Hold] = []
        self._queue: list[Request] = []
        self._tokens = itertools.count(1)
        self._outcomes: dict[bytes, list[tuple[Any, ...]]] = {}
        self._polls: dict[bytes, Action] = {}

    def acquire(self, request: Request) -> Result:
        self._advance()
        if holds := self._held(request.keys, request.owner):
            request.token = holds[0].token
            return b"OK", request.token, *self.renew(request)[2:]
        if self._may_have(request):
            return self._grant(request)
        if not request.wait_ms:
            return self._busy(request)
        if self._is_stuck_behind(request, request.holding, set()):
            raise refusal("DEADLOCK the wait would complete a cycle")
        self._queue.append(request)
        self._wake_polls()
        return b"PENDING", 0, 0, 0

    def renew(self, request: Request) -> Result:
        holds, now = self._held(request.keys, request.owner, request.token), _now()
        if len(holds) < len(request.keys):
            raise loss("the owner does not hold the lock")
        for hold in holds:
            cap = hold.since + hold.request.max_hold_ms
            hold.ends = min(max(hold.ends, now + request.lease_ms), cap)
        left_ms = max(1, min(hold.ends for hold in holds) - now)
        return b"OK", left_ms, 0, left_ms

    def downgrade(self, request: Request) -> Result:
        for hold in self._held(request.keys, request.owner, request.token):
            hold.is_shared = True
        self._advance()
        return self.renew(request)

    def release(self, request: Request) -> None:
        holds = self._held(request.keys, request.owner, request.token)
        self._end(holds)
        if len(holds) < len(request.keys):
            raise loss("the owner does not hold the lock")

    def abandon(self, keys: list[bytes], owner: bytes) -> None:
        self._queue = [each for each in self._queue if (each.keys, each.owner) != (keys, owner)]
        self._end(self._held(keys, owner))

    def delete(self, key: bytes) -> set[bytes]:
        """Returns the owners whose holds have ended."""
        self._advance()
        holds = self._on([key])
        self._holds = [hold for hold in self._holds if hold not in holds]
        self._end(holds)
        return {hold.request.owner for hold in holds}

    def info(self, key: bytes, count: int) -> dict[str, Any]:
        self._advance()
        now = _now()
        holders = [
            {
                "owner": hold.request.owner,
                "token": hold.token,
                "held_ms": now - hold.since,
                "ttl_ms": max(0, hold.blocks_until - now),
                "revoked": 0,
            }
            for hold in sorted(self._on([key]), key=lambda hold: hold.blocks_until)
        ]
        queue = [each for each in self._queue if key in each.keys]
        waiters = [{"owner": each.owner, "waited_ms": now - each.since} for each in queue]
        return {"holders": holders[:count], "waiters": waiters[:count]}

    def poll(self, session: bytes, wake: Action) -> tuple[list[tuple[Any, ...]], int]:
        """Returns the outcomes, and the time to the next poll. `wake` may call for it sooner."""
        self._advance()
        self._polls[session] = wake
        times = [hold.blocks_until for hold in self._holds]
        times += [each.since + each.wait_ms for each in self._queue]
        return self._outcomes.pop(session, []), min(times, default=_now() + YEAR_MS) - _now()

    def _on(self, keys: list[bytes]) -> list[_Hold]:
        return [hold for hold in self._holds if hold.key in keys]

    def _held(self, keys: list[bytes], owner: bytes, token: int = 0) -> list[_Hold]:
        live = [hold for hold in self._on(keys) if hold.ends > _now()]
        return [hold for hold in live if hold.request.owner == owner and token in (0, hold.token)]

    def _end(self, holds: list[_Hold]) -> None:
        for hold in holds:
            hold.ends = 0
        self._advance()
        self._wake_polls()

    def _advance(self) -> None:
        now = _now()
        self._holds = [hold for hold in self._holds if hold.blocks_until > now]
        for request in self._queue.copy():
            if self._may_have(request):
                result = self._grant(request)
            elif request.since + request.wait_ms <= now:
                result = self._busy(request)
            else:
                continue
            self._queue.remove(request)
            self._outcomes.setdefault(request.session, []).append((request.number, *result))
            self._wake_polls()

    def _wake_polls(self) -> None:
        while self._polls:
            self._polls.popitem()[1]()

    def _ahead_of(self, request: Request) -> list[Request]:
        earlier = itertools.takewhile(lambda each: each is not request, self._queue)
        return [each for each in earlier if not set(each.keys).isdisjoint(request.keys)]

    def _may_have(self, request: Request) -> bool:
        for key in request.keys:
            holds = self._on([key])
            weight = request.weight + sum(hold.request.weight for hold in holds)
            if weight > request.limit or any(hold.excludes(request) for hold in holds):
                return False
        ahead = self._ahead_of(request)
        return all(self._is_stuck_behind(each, request.holding, set()) for each in ahead)

    def _is_stuck_behind(self, request: Request, tokens: set[int], seen: set[Request]) -> bool:
        """Whether the request cannot be granted before one of these holds has ended."""
        if not tokens or request in seen:
            return False
        seen.add(request)
        obstacles = {hold.token for hold in self._on(request.keys) if hold.excludes(request)}
        others = self._ahead_of(request) + [it for it in self._queue if it.holding & obstacles]
        return bool(obstacles & tokens) or any(
            self._is_stuck_behind(each, tokens, seen) for each in others
        )

    def _grant(self, request: Request) -> Result:
        token, now = next(self._tokens), _now()
        for key in request.keys:
            ends = now + request.lease_ms
            self._holds.append(_Hold(key, request, token, now, ends, request.is_shared))
        return b"OK", token, now - request.since, request.lease_ms

    def _busy(self, request: Request) -> Result:
        holds = self._on(request.keys)
        cause = b"the lock is held by " + holds[0].request.owner if holds else b"others are waiting"
        return b"TIMEOUT " + cause, 0, 0, 0
