"""What a hold is in both APIs, from its request to its release."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _nesting
from ._claim import Claim
from ._engine import Engine
from ._errors import LIBRARY_ERRORS, LockBusy
from ._lease import Lease
from ._terms import Key, Terms


class BaseHold:
    _on_lost: Callable[[Any], object] | None = None
    _anchor: FrameType | None = None

    def __init__(self, engine: Engine, client: Any, terms: Terms) -> None:
        owner = terms.existing[0] if terms.existing else engine.new_owner() + terms.owner_suffix
        claim = Claim(engine.sessions, client, terms, owner)
        self._lease = Lease(engine, claim, _nesting.current_actor())

    async def _take(self, statement: _nesting.Statement = None, *, is_block: bool = True) -> None:
        try:
            await self._lease.take(self, statement, _nesting.enter(self) if is_block else ())
        except BaseException as error:
            await self._lease.give_up(may_wait=not isinstance(error, GeneratorExit))
            raise

    async def _release(self, has_failed: bool = False) -> None:
        """If the block has failed, its own error matters more than one from the release."""
        try:
            self._anchor = None
            await self._lease.release()
        except BaseException as error:
            await self._lease.give_up(may_wait=not isinstance(error, GeneratorExit))
            if not (has_failed and isinstance(error, (*LIBRARY_ERRORS, LockBusy))):
                raise

    def _tell_loss(self) -> object:
        return self._on_lost(self) if self._on_lost else None

    @property
    def client(self) -> Any:
        return self._lease.claim.client

    @property
    def key(self) -> Key:
        """The key, or the first of several."""
        return self.keys[0]

    @property
    def keys(self) -> tuple[Key, ...]:
        return self._lease.claim.terms.keys

    @property
    def owner(self) -> str:
        return self._lease.claim.owner

    @property
    def token(self) -> int:
        """The fencing token, which is higher for each later hold."""
        return self._lease.claim.token

    @property
    def left_ms(self) -> int:
        """The time for which the hold is sure to last. It is 0 after a loss."""
        return self._lease.left_ms

    @property
    def lost(self) -> bool:
        return self._lease.is_lost

    def detach(self) -> None:
        """Stops renewing, and leaves the lock held after the block, for `resume` elsewhere."""
        self._lease.detach()

    def __repr__(self) -> str:
        return f"<Hold of {self._lease.claim.name} by {self.owner!r}, token {self.token}>"
