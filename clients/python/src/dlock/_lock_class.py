"""Subclasses of redis-py's `Lock`. They replace its `do_` methods and keep the rest."""

import hashlib
import math
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic
from typing import Any, Literal

import redis.asyncio.lock
import redis.lock
from redis.exceptions import LockNotOwnedError

from ._acquire import Acquisition
from ._claim import Claim, new_owner
from ._engine import Engine
from ._errors import FAILURES, LockBusy, LockLost, code, explain
from ._lease import Lease
from ._registry import asyncio_engine, blocking_engine, check
from ._terms import LEASE_MS, TIMEOUT_MS, Terms
from ._threads import run

# The end of the current wait. redis-py's `acquire` does not pass it to `do_acquire`.
_deadline: ContextVar[float] = ContextVar("deadline", default=0)


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


def _mark(token: str | bytes) -> str:
    """Ends the owner. redis-py's token cannot be the owner, since callers may use one twice."""
    return ":" + hashlib.blake2b(_bytes(token), digest_size=12).hexdigest()


def _fields(reply: Any) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


class _Shared:
    """What both classes do. A hold is found by redis-py's token, as with the original."""

    redis: Any
    name: Any
    timeout: Any
    blocking: bool
    blocking_timeout: Any
    local: Any
    _leases: dict[bytes, Lease]

    def _engine(self) -> Engine:
        raise NotImplementedError

    def _claim(self, owner: str) -> Claim:
        return Claim(self.redis, self._engine(), (self.name,), owner, TIMEOUT_MS)

    def _lease_ms(self) -> int:
        return max(1, int(self.timeout * 1000)) if self.timeout else LEASE_MS

    def _wait_until(self, blocking: bool | None, seconds: float | None) -> float:
        if not (self.blocking if blocking is None else blocking):
            return 0
        seconds = self.blocking_timeout if seconds is None else seconds
        return math.inf if seconds is None else monotonic() + seconds

    def _not_owned(self, verb: str) -> LockNotOwnedError:
        return LockNotOwnedError(f"Cannot {verb} a lock that's no longer owned", self.name)

    async def _acquire(self, token: str | bytes) -> bool:
        wait_ms = max(0, (_deadline.get() - monotonic()) * 1000)
        terms = Terms(self._lease_ms(), wait_ms, renew=not self.timeout, foreign_is_busy=True)
        try:
            lease = await Acquisition(self._claim(new_owner() + _mark(token)), terms).run()
        except LockBusy:
            return False
        lease.start(terms.renew)
        # Those that ran out and were never released would pile up.
        for old, other in self._leases.copy().items():
            if other.lost and not other.inherited:
                self._leases.pop(old, None)
        self._leases[_bytes(token)] = lease
        return True

    async def _holders(self) -> list[dict[bytes, Any]] | None:
        """None if the key has another kind of lock."""
        claim = self._claim("")
        try:
            _, info = await claim.call([("DLOCK.INFO", self.name, "COUNT", 1)])
        except FAILURES as error:
            if code(error) == "WRONGTYPE":
                return None
            raise explain(error, claim.name) from error
        return [_fields(holder) for holder in _fields(info)[b"holders"]] if info else []

    async def _look_up(self, token: str | bytes) -> Lease | None:
        """The hold that the server has for this token, wherever it was taken."""
        sent = monotonic()
        for holder in await self._holders() or []:
            owner = holder[b"owner"].decode(errors="replace")
            if owner.endswith(_mark(token)):
                claim = self._claim(owner)
                return Lease(claim, holder[b"token"], self._lease_ms(), sent, holder[b"ttl_ms"])
        return None

    async def _locked(self) -> bool:
        return await self._holders() != []

    async def _owned(self) -> bool:
        if (token := self.local.token) is None:
            return False
        lease = self._leases.get(_bytes(token))
        return not (lease and lease.lost) and await self._look_up(token) is not None

    async def _release(self, token: str | bytes) -> None:
        if not (lease := self._leases.get(_bytes(token)) or await self._look_up(token)):
            raise self._not_owned("release")
        try:
            await lease.release()
        except LockLost as error:
            self._forget(token, lease)
            raise self._not_owned("release") from error
        self._forget(token, lease)

    def _forget(self, token: str | bytes, lease: Lease) -> None:
        if self._leases.get(_bytes(token)) is lease:
            self._leases.pop(_bytes(token), None)

    async def _prolong(self, verb: str, seconds: float, *, add: bool) -> Literal[True]:
        token = self.local.token
        if lease := self._leases.get(_bytes(token)) or await self._look_up(token):
            with suppress(LockLost):
                # No renewal shortens a lease, so the shortest one only asks for the time left.
                left_ms = await lease.renew(1) if add else 0
                await lease.renew(max(1, left_ms + int(seconds * 1000)))
                return True
        raise self._not_owned(verb)

    async def _extend(self, seconds: float, replace_ttl: bool) -> Literal[True]:
        if not self.timeout:
            raise self._not_owned("extend")  # As redis-py does for a timeout of 0.
        return await self._prolong("extend", seconds, add=not replace_ttl)


class Lock(_Shared, redis.lock.Lock):
    """redis-py's `Lock` on DLOCK: `client.lock(name, lock_class=dlock.Lock)`.

    Waiters are served in order. With no `timeout`, the lock is renewed in the background.
    """

    def __init__(self, redis: Any, name: str, *args: Any, **kwargs: Any) -> None:
        check(redis, blocking=True)
        self._leases = {}
        super().__init__(redis, name, *args, **kwargs)

    def _engine(self) -> Engine:
        return blocking_engine(self.redis)

    def register_scripts(self) -> None:
        """There are no scripts."""

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: str | None = None,
    ) -> bool:
        previous = _deadline.set(self._wait_until(blocking, blocking_timeout))
        try:
            return bool(super().acquire(sleep, blocking, blocking_timeout, token))
        finally:
            _deadline.reset(previous)

    def do_acquire(self, token: str) -> bool:
        return run(self._acquire(token))

    def locked(self) -> bool:
        return run(self._locked())

    def owned(self) -> bool:
        return run(self._owned())

    def do_release(self, expected_token: str) -> None:
        run(self._release(expected_token))

    def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        return run(self._extend(additional_time, replace_ttl))

    def do_reacquire(self) -> Literal[True]:
        return run(self._prolong("reacquire", self.timeout, add=False))


class AsyncLock(_Shared, redis.asyncio.lock.Lock):
    """redis-py's asyncio `Lock` on DLOCK: `client.lock(name, lock_class=dlock.asyncio.Lock)`.

    Waiters are served in order. With no `timeout`, the lock is renewed in the background.
    """

    def __init__(self, redis: Any, name: str | bytes | memoryview, *args: Any, **kwargs: Any):
        check(redis, blocking=False)
        self._leases = {}
        super().__init__(redis, name, *args, **kwargs)

    def _engine(self) -> Engine:
        return asyncio_engine(self.redis)

    def register_scripts(self) -> None:
        """There are no scripts."""

    async def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: str | bytes | None = None,
        *,
        sleep: float | None = None,
    ) -> bool:
        previous = _deadline.set(self._wait_until(blocking, blocking_timeout))
        try:
            return bool(await super().acquire(blocking, blocking_timeout, token, sleep=sleep))
        finally:
            _deadline.reset(previous)

    async def do_acquire(self, token: str | bytes) -> bool:
        return await self._acquire(token)

    async def locked(self) -> bool:
        return await self._locked()

    async def owned(self) -> bool:
        return await self._owned()

    async def do_release(self, expected_token: bytes) -> None:
        await self._release(expected_token)

    async def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        return await self._extend(additional_time, replace_ttl)

    async def do_reacquire(self) -> Literal[True]:
        return await self._prolong("reacquire", self.timeout, add=False)
