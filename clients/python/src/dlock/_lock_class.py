"""Classes that take the place of redis-py's `Lock` and valkey-py's."""

import hashlib
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

from ._engine import Engine, asyncio_engine, blocking_engine
from ._errors import LockBusy, LockLost, LockRefused
from ._hold import BaseHold
from ._library import check_class, classes, error_class
from ._nesting import Statement, WatchedExit, current_actor, statement_of
from ._runtime import Job, logger, run
from ._status import Holder, ask
from ._terms import LEASE_MS, Terms, bytes_of, keys_of

Token = str | bytes

# Only so that `isinstance` and type checkers accept ours. Nothing of theirs is called.
_StockLock: Any = classes("lock", "Lock")[0]
_StockAsyncLock: Any = classes("asyncio.lock", "Lock")[0]


class _Slot:
    """What one thread or task has of a lock. When it goes, the hold is no longer renewed."""

    token: Token | None = None
    # The hold, after the mark of the token that took it.
    taken: tuple[str, BaseHold] | None = None


def _mark(token: Token) -> str:
    """Ends the owner. The token cannot be the owner, since callers may use one twice."""
    return ":" + hashlib.blake2b(bytes_of(token), digest_size=12).hexdigest()


class _Shared:
    """What both classes do. A hold is found by its token, as with the original."""

    _engine_of: Callable[[Any], Engine]
    local: Any

    def __init__(
        self,
        redis: Any,
        name: Any,
        timeout: float | None = None,
        sleep: float = 0.1,
        blocking: bool = True,
        blocking_timeout: float | None = None,
        thread_local: bool = True,
        raise_on_release_error: bool = True,
    ) -> None:
        check_class(redis.__class__, isinstance(self, Lock))
        self.redis, self.name, self.timeout, self.sleep = redis, name, timeout, sleep
        self.blocking, self.blocking_timeout = blocking, blocking_timeout
        self.thread_local, self.raise_on_release_error = bool(thread_local), raise_on_release_error
        # Made here, since gevent may have replaced `threading.local` after our import.
        self._slots: Any = threading.local() if thread_local else _Slot()

    def _error(self, text: str, name: str = "LockError") -> Exception:
        error = error_class(self.redis, name)(text)
        error.lock_name = self.name
        return error  # type: ignore[no-any-return]

    def _not_owned(self, verb: str) -> Exception:
        return self._error(f"Cannot {verb} a lock that's no longer owned", "LockNotOwnedError")

    def _own_token(self, verb: str) -> Token:
        if (token := self.local.token) is None:
            raise self._error(f"Cannot {verb} an unlocked lock")
        return token  # type: ignore[no-any-return]

    async def _acquire(
        self,
        slot: _Slot,
        blocking: bool | None = None,
        seconds: float | None = None,
        token: Token | None = None,
        statement: Statement = None,
    ) -> bool:
        seconds = self.blocking_timeout if seconds is None else seconds
        wait_ms = None if seconds is None else max(0, seconds * 1000)
        if not (self.blocking if blocking is None else blocking):
            wait_ms = 0
        lease_ms = max(1, int(self.timeout * 1000)) if self.timeout else LEASE_MS
        terms = Terms(keys_of(self.name), lease_ms, wait_ms, not self.timeout, foreign_is_busy=True)
        token = os.urandom(16).hex().encode() if token is None else bytes_of(token)
        mark = terms.owner_suffix = _mark(token)
        hold = BaseHold(self._engine_of(self.redis), self.redis, terms)
        # With a timeout, programs leave a lock to run out, or to be released by its token.
        # Without thread_local, we cannot know which thread or task is working under it.
        hold._lease.ends_at_exit = self.thread_local and not self.timeout
        try:
            await hold._take(statement, is_block=False)
            slot.taken, slot.token = (mark, hold), token
            return True
        except LockBusy:
            return False
        except BaseException:
            await hold._lease.give_up(may_wait=False)
            raise

    async def _enter(self, slot: _Slot, statement: Statement = None) -> None:
        if not await self._acquire(slot, statement=statement):
            raise self._error("Unable to acquire lock within the time specified")

    async def _exit(self) -> None:
        try:
            await _Shared.release(self)
        except Exception as error:
            is_lock_error = isinstance(error, error_class(self.redis, "LockError"))
            if self.raise_on_release_error or not is_lock_error:
                raise
            logger.warning("The lock was no longer owned at the end of its block.")

    async def _holders(self) -> tuple[Holder, ...] | None:
        """None if the key has another kind of lock."""
        try:
            return (await ask(self._engine_of(self.redis), self.redis, self.name, count=1)).holders
        except LockRefused as error:
            if str(error).startswith("WRONGTYPE"):
                return None
            raise

    async def _look_up(self, token: Token) -> tuple[str, int] | None:
        """The owner and fencing token that the server has for this token."""
        for holder in await self._holders() or ():
            if holder.owner.endswith(_mark(token)):
                return holder.owner, holder.token
        return None

    def _taken(self, slot: _Slot, token: Token) -> BaseHold | None:
        taken = slot.taken
        return taken[1] if taken and taken[0] == _mark(token) else None

    async def _resume(self, token: Token) -> BaseHold:
        """The hold of a token that was taken elsewhere."""
        if not (existing := await self._look_up(token)):
            raise LockLost
        terms = Terms(keys_of(self.name), 1, 0, renew=False, existing=existing)
        hold = BaseHold(self._engine_of(self.redis), self.redis, terms)
        hold._lease.ends_at_exit = False
        await hold._take(is_block=False)
        return hold

    async def locked(self) -> bool:
        return await self._holders() != ()

    async def owned(self) -> bool:
        if (token := self.local.token) is None:
            return False
        hold = self._taken(self.local, token)
        return not (hold and hold.lost) and await self._look_up(token) is not None

    async def release(self) -> None:
        await _Shared.do_release(self, self._own_token("release"))

    async def do_release(self, expected_token: Token) -> None:
        slot, token = self.local, expected_token
        hold = self._taken(slot, token)
        # First, since another thread may share the slot, and be granted the lock at once.
        if hold or slot.token == token:
            slot.token = slot.taken = None
        try:
            await (hold or await self._resume(token))._release()
        except LockLost as error:
            raise self._not_owned("release") from error

    async def extend(self, additional_time: float, replace_ttl: bool = False) -> Literal[True]:
        return await self._prolong("extend", additional_time, add=not replace_ttl)

    async def reacquire(self) -> Literal[True]:
        return await self._prolong("reacquire", self.timeout, add=False)

    async def _prolong(self, verb: str, seconds: float | None, *, add: bool) -> Literal[True]:
        token = self._own_token(verb)
        if self.timeout is None or seconds is None:
            raise self._error(f"Cannot {verb} a lock with no timeout")
        with suppress(LockLost):
            hold = self._taken(self.local, token) or await self._resume(token)
            # No renewal shortens a lease, so the shortest one only asks for the time left.
            left_ms = await hold._lease.renew(1) if add else 0
            await hold._lease.renew(max(1, left_ms + int(seconds * 1000)))
            return True
        raise self._not_owned(verb)


class Lock(_Shared, _StockLock):
    """redis-py's `Lock` on DLOCK: `client.lock(name, lock_class=dlock.Lock)`.

    Waiters are served in order. With no `timeout`, the lock is renewed in the background.
    """

    _engine_of = staticmethod(blocking_engine)

    @property
    def local(self) -> _Slot:
        slots = self._slots
        if self.thread_local and not hasattr(slots, "slot"):
            slots.slot = _Slot()
        return slots.slot if self.thread_local else slots  # type: ignore[no-any-return]

    def __enter__(self) -> "Lock":
        run(self._enter(self.local, statement_of(self)))
        return self

    def __exit__(self, *_: object) -> None:
        run(self._exit())

    if not TYPE_CHECKING:
        __exit__ = WatchedExit(__exit__)

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Token | None = None,
    ) -> bool:
        return run(self._acquire(self.local, blocking, blocking_timeout, token))

    def do_acquire(self, token: Token) -> bool:
        return self.acquire(blocking=False, token=token)

    def locked(self) -> bool:
        return run(super().locked())

    def owned(self) -> bool:
        return run(super().owned())

    def release(self) -> None:
        run(super().release())

    def do_release(self, expected_token: Token) -> None:
        run(super().do_release(expected_token))

    def extend(self, additional_time: float, replace_ttl: bool = False) -> Literal[True]:
        return run(super().extend(additional_time, replace_ttl))

    def reacquire(self) -> Literal[True]:
        return run(super().reacquire())


# The slots of the present task, after those of the nearest tasks that it descends from.
_Scope = tuple["weakref.ref[Any]", "weakref.WeakKeyDictionary[AsyncLock, _Slot]"]
_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())
_MOST_ANCESTORS = 8


class AsyncLock(_Shared, _StockAsyncLock):
    """redis-py's asyncio `Lock` on DLOCK: `client.lock(name, lock_class=dlock.asyncio.Lock)`.

    Each task has its own hold. A task that has not tried to acquire acts for the one that made it.
    """

    _engine_of = staticmethod(asyncio_engine)

    @property
    def local(self) -> _Slot:
        for _, slots in reversed(_scopes.get()):
            if self in slots:
                return slots[self]
        return self._own_slot()

    def _own_slot(self) -> _Slot:
        if not self.thread_local:
            return self._slots  # type: ignore[no-any-return]
        scopes, task = _scopes.get(), current_actor()
        if not scopes or scopes[-1][0]() is not task:
            scopes = *scopes[-_MOST_ANCESTORS:], (weakref.ref(task), weakref.WeakKeyDictionary())
            _scopes.set(scopes)
        return scopes[-1][1].setdefault(self, _Slot())

    async def __aenter__(self) -> "AsyncLock":
        await self._enter(self._own_slot())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit()

    def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Token | None = None,
        *,
        sleep: float | None = None,
    ) -> Job[bool]:
        # Not `async`, so that the hold is the caller's even if `wait_for` runs this in a new task.
        return self._acquire(self._own_slot(), blocking, blocking_timeout, token)

    def do_acquire(self, token: Token) -> Job[bool]:
        return self.acquire(blocking=False, token=token)
