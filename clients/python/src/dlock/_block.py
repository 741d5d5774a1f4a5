"""The life of a hold around a `with` block, and which blocks are inside which."""

import asyncio
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from redis import RedisError

from ._acquire import Acquisition, resume
from ._claim import Claim, new_owner
from ._engine import Engine
from ._errors import FAILURES, LockGrace
from ._lease import Lease
from ._terms import Key, Terms

C = TypeVar("C")

# Every token lengthens every nested command, so only the innermost are named.
_MAX_HOLDING = 64

# The open blocks of each thread or task, with their servers' addresses. Not a context variable:
# a child task would inherit holds that its parent can release at any time.
_inside: dict[object, dict[Lease, Hashable]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inside.clear)


def _actor() -> object:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


def _holding(address: Hashable) -> Sequence[int]:
    """The caller's tokens at one server. Another server may have given the same to a stranger."""
    if not (blocks := _inside.get(_actor())):
        return ()
    while True:
        # Another thread may end one of these blocks meanwhile.
        with suppress(RuntimeError):
            innermost = list(itertools.islice(reversed(blocks.items()), _MAX_HOLDING))
            return [lease.token for lease, at in innermost if at == address and lease.active]


@dataclass(slots=True)
class Request:
    client: Any
    keys: tuple[Key, ...]
    terms: Terms
    timeout_ms: int
    # The owner and token of a hold to resume.
    existing: tuple[str, int] | None = None


class Block:
    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self._actor = _actor()

    @staticmethod
    async def open(request: Request, engine: Engine) -> "Block":
        owner, token = request.existing or (new_owner(), None)
        claim = Claim(request.client, engine, request.keys, owner, request.timeout_ms)
        if token is None:
            return Block(await Acquisition(claim, request.terms, _holding).run())
        return Block(await resume(claim, token, request.terms.lease_ms))

    def start(self, renew: bool, on_lost: Callable[[], object] | None) -> None:
        claim = self.lease.claim
        self.lease.start(renew, on_lost)
        with suppress(*FAILURES):
            address = claim.engine.topology.locate(claim.keys[0])
            _inside.setdefault(self._actor, {})[self.lease] = address

    async def close(self, failed: bool) -> None:
        """If the block has failed, its own error matters more than one from the release."""
        if blocks := _inside.get(self._actor):
            blocks.pop(self.lease, None)
            if not blocks:
                _inside.pop(self._actor, None)
        try:
            await self.lease.release()
        except (RedisError, LockGrace):
            if not failed:
                raise


class BaseHold(Generic[C]):
    def __init__(self, lease: Lease) -> None:
        self._lease = lease

    @property
    def client(self) -> C:
        client: C = self._lease.claim.client
        return client

    @property
    def key(self) -> Key:
        """The key, or the first of several."""
        return self.keys[0]

    @property
    def keys(self) -> tuple[Key, ...]:
        return self._lease.claim.keys

    @property
    def owner(self) -> str:
        return self._lease.claim.owner

    @property
    def token(self) -> int:
        """The fencing token, which is higher for each later hold."""
        return self._lease.token

    @property
    def left_ms(self) -> int:
        """The time for which the hold is sure to last. It is 0 after a loss."""
        return self._lease.left_ms

    @property
    def lost(self) -> bool:
        return self._lease.lost

    def detach(self) -> None:
        """Stops renewing, and leaves the lock held after the block, for `resume` elsewhere."""
        self._lease.detach()

    def __repr__(self) -> str:
        return f"<Hold of {self._lease.claim.name} by {self.owner!r}, token {self.token}>"
