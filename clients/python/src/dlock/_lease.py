"""The life of a hold: how long it is sure to last, its renewal, its loss and its end."""

import math
import weakref
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from ._claim import Claim, Promise
from ._errors import Failure, loss
from ._nesting import Statement
from ._runtime import Latch
from ._session import LONGEST_PAUSE, Request, failure_of
from ._terms import Key, Word

if TYPE_CHECKING:
    from ._engine import Engine

# A short hold needs no poll.
_POLL_DELAY = 0.1
# Timers are never cancelled, so each keeps an ended lease in memory for this long at most.
_LONGEST_TIMER = 10
# How long a command may be on its way.
_LONGEST_DELAY = 60


class Lease:
    """It refers to its holder weakly, and so learns when nobody can release it any more."""

    # Whether it is released if its thread or task has stopped when the program or the loop ends.
    ends_at_exit = True
    # An event loop closes such a generator at its end, which runs the rest of the block.
    is_in_generator = False

    _holder: "weakref.ref[Any] | None" = None
    _statement: Statement = None
    _request: Request | None = None
    _until = math.inf
    _loss: Failure | None = None
    _last_failure = ""
    _is_loss_told = False
    _is_detached = False
    # The holder's code has ended, or will never start.
    _is_finished = False
    # The clean-up has been left to the background, which tries until this time.
    _clean_by = 0.0
    # Nothing is left to do.
    _is_settled = False
    _settled: Latch | None = None

    _timer_at = math.inf
    _has_chore = False
    _no_chore_before = 0.0
    # The session has ended, or the key has moved.
    _needs_session = False

    def __init__(self, engine: "Engine", claim: Claim, actor: object) -> None:
        self.claim, self.actor = claim, weakref.ref(actor)
        self._engine, self._runtime = engine, engine.runtime
        self._renews = bool(claim.terms.renew)

    async def take(self, holder: object, statement: Statement, holding: Sequence[int]) -> None:
        """After any exception, the caller must call `give_up`."""
        self._holder = weakref.ref(holder, self._wake)
        if statement:
            self._statement = weakref.ref(statement(), self._wake)
        self._engine.leases.add(self)
        claim, existing = self.claim, self.claim.terms.existing
        try:
            promise = await (claim.resume(existing[1]) if existing else claim.acquire(holding))
        except Failure as failure:
            cause = loss(str(failure)) if existing and failure.ends_hold else failure
            raise cause.about(claim.name) from failure.__cause__
        self._until, self._request = promise.until, promise.request
        promise.request.on_news = self._wake
        # On a grid, so that a stream of short holds seldom wakes the timers.
        first_look = math.ceil((monotonic() + _POLL_DELAY) * 20) / 20
        self._runtime.at(min(first_look, self._renewal_time()), self._look)

    @property
    def _has_stopped(self) -> bool:
        statement = self._statement
        return self._is_finished or (statement is not None and statement() is None)

    @property
    def is_lost(self) -> bool:
        """It does not wait for a timer that may be late."""
        if self._loss is None and not self._has_stopped:
            if self._engine.is_inherited:
                self._loss = loss("the hold belongs to the parent process")
            elif monotonic() >= self._until:
                self._loss = loss(f"the lease ran out{self._last_failure}")
        return self._loss is not None

    @property
    def is_active(self) -> bool:
        # A nested request asks this of many holds, so the usual answer comes first.
        is_open = not self._is_finished and (self._statement is None or self._statement())
        is_sure = not (self._loss or self._engine.is_inherited) and monotonic() < self._until
        return bool(is_open) and (is_sure or not self.is_lost)

    @property
    def left_ms(self) -> int:
        is_held = self.is_active or self._is_detached
        return max(0, int((self._until - monotonic()) * 1000)) if is_held else 0

    def _require_active(self) -> None:
        if not self.is_active:
            raise (self._loss or loss("the hold was released or detached")).about(self.claim.name)

    async def renew(self, lease_ms: int) -> int:
        return await self._change("RENEW", self.claim.terms.keys, (lease_ms,))

    async def downgrade(self) -> None:
        for key in self.claim.terms.keys:
            await self._change("DOWNGRADE", (key,), ())

    async def _change(self, verb: str, keys: Sequence[Key], rest: Sequence[Word]) -> int:
        self._require_active()
        claim, value = self.claim, 0
        try:
            promise = await claim.persist(partial(claim.change, verb, keys, rest))
            value = promise.value
            if len(keys) == len(claim.terms.keys):
                self._keep(promise)
            else:
                # The session now knows that key by this request. Bring all under one again.
                claim.forget(promise.request)
                self._needs_session = True
        except Failure as failure:
            if not failure.ends_hold:
                raise failure.about(claim.name) from failure.__cause__
            self._hear(failure)
        finally:
            self._wake()
        self._require_active()
        return value

    def _keep(self, promise: Promise) -> None:
        """Takes in a promise, and listens for the loss of the hold on its request."""
        request = promise.request
        unused: Request | None = request
        if self.is_active:
            self._until, self._last_failure = max(self._until, promise.until), ""
            if self._request is None or self._request.number < request.number:
                unused, self._request, request.on_news = self._request, request, self._wake
        if unused:
            self.claim.forget(unused)
        if not self.is_active:
            self.claim.forget(request)

    def _hear(self, failure: Failure) -> None:
        if failure.ends_hold and self.is_active:
            self._loss = loss(str(failure))
        self._needs_session |= failure.is_temporary

    def detach(self) -> None:
        if not self._is_detached:
            self._require_active()
            self._is_detached = True
        self._settle()

    async def release(self) -> None:
        """After any exception, the caller must call `give_up`."""
        if self._is_detached or self._engine.is_inherited:
            return
        claim = self.claim
        # A lost hold may still have its lock, for example if it was revoked.
        failure = self._loss if self.is_lost else None
        self._is_finished = True
        try:
            await claim.persist(claim.release)
        except Failure as error:
            if error.ends_hold:
                self._loss = self._loss or loss(str(error))
            if error.is_temporary:
                self._leave_to_background()
            failure = self._loss or error
        if claim.unanswered:
            self._leave_to_background()
        elif not self._clean_by:
            self._settle()
        if failure:
            raise failure.about(claim.name) from failure.__cause__

    async def give_up(self, may_wait: bool = True) -> None:
        """Has everything undone, and waits a moment so that the next call finds the lock free."""
        if self._is_settled or self._clean_by or self._engine.is_inherited:
            return
        if self._is_detached or not (self.claim.unanswered or self.claim.token):
            self._settle()
            return
        self._settled = self._runtime.latch()
        self._leave_to_background()
        if may_wait:
            await self._settled.wait(monotonic() + LONGEST_PAUSE)

    def _leave_to_background(self) -> None:
        self._no_chore_before, self._is_finished = 0, True
        self._clean_by = self._clean_by or monotonic() + _LONGEST_DELAY
        self._wake()

    def _settle(self) -> None:
        self._is_finished = True
        self.claim.forget_all()
        self._engine.leases.discard(self)
        self._is_settled = True
        self._holder = self._statement = None
        if self._settled:
            self._settled.open()

    def is_due_at_exit(self, has_stopped: bool) -> bool:
        is_left = has_stopped and self.ends_at_exit and not self.is_in_generator
        return not self._is_detached and (self._has_stopped or is_left)

    async def clean_up(self) -> bool:
        """Makes one attempt. Returns False if the server was unavailable."""
        self._is_finished, is_over = True, True
        try:
            await self.claim.let_go()
        except Failure as failure:
            is_over = not failure.is_temporary
        except Exception:
            self._settle()
            raise
        if is_over or monotonic() > self._clean_by:
            self._settle()
        return is_over

    # The rest runs in the background.

    def _wake(self, _: object = None) -> None:
        self._runtime.soon(self._look)

    def _renewal_time(self) -> float:
        if self._needs_session:
            return 0
        return self._until - self.claim.terms.lease_ms * 2 / 3000 if self._renews else self._until

    def _look(self) -> None:
        """Does whatever is due. It is safe to call at any time."""
        if self._is_settled or self._engine.is_inherited:
            return
        holder = self._holder and self._holder()
        statement = self._statement
        is_statement_over = statement is not None and statement() is None
        if self._is_detached:
            self._settle()
        elif self._clean_by:
            self._plan(0, math.inf)
        elif is_statement_over or (holder is None and (self._is_finished or not self._request)):
            # An interrupt has kept the holder from cleaning up.
            self._leave_to_background()
        elif self._is_finished or self._request is None:
            return
        elif holder is not None:
            self._serve(holder, self._request)
        elif self.ends_at_exit and not self.is_lost:
            # Its code may still be running, so it is left to run out.
            self.claim.forget_all()
            self._plan(math.inf, self._until)
        else:
            self._settle()

    def _serve(self, holder: Any, request: Request) -> None:
        while request.news:
            if failure := failure_of(request.news.pop(0)):
                self._hear(failure)
        if not self.is_lost:
            if request.session:
                request.session.poller.call()
            self._plan(self._renewal_time(), self._until)
        elif not self._is_loss_told:
            self._is_loss_told = True
            self.claim.forget_all()
            self._runtime.notify(holder._tell_loss)

    def _plan(self, chore_at: float, look_at: float) -> None:
        now, chore_at = monotonic(), max(chore_at, self._no_chore_before)
        if not self._has_chore and chore_at <= now:
            self._has_chore = True
            client, key = self.claim.client, self.claim.terms.keys[0]
            self._engine.link.lane(client, key, "chore").submit(self._do_chore)
        when = min(look_at, math.inf if self._has_chore else chore_at, now + _LONGEST_TIMER)
        if when < self._timer_at:
            self._timer_at = when
            self._runtime.at(when, partial(self._on_timer, when))

    def _on_timer(self, when: float) -> None:
        if when == self._timer_at:
            self._timer_at = math.inf
        self._look()

    async def _do_chore(self) -> None:
        pause = LONGEST_PAUSE
        try:
            if self._clean_by and not self._is_settled:
                await self.clean_up()
            elif self.is_active:
                pause = min(pause, self.claim.terms.lease_ms / 10_000)
                pause = 0 if await self._renew_once() else pause
            else:
                pause = 0
        finally:
            self._no_chore_before, self._has_chore = monotonic() + pause, False
            self._wake()

    async def _renew_once(self) -> bool:
        claim, terms, now = self.claim, self.claim.terms, monotonic()
        # Half of what is left, which leaves time to try another connection.
        deadline = now + min(claim.timeout, max(0.5, (self._until - now) / 2))
        # No renewal shortens a lease, so the shortest only brings the hold into a session again.
        lease_ms = terms.lease_ms if self._renews else 1
        self._needs_session = False
        try:
            promise = await claim.change("RENEW", terms.keys, (lease_ms,), deadline)
        except BaseException as error:
            self._needs_session, self._last_failure = True, f", after a renewal failed: {error}"
            if not isinstance(error, Failure):
                raise
            self._hear(error)
            return False
        # One that falls short has reached the cap, and no other could add to it.
        self._renews &= promise.span_ms >= lease_ms - 2
        self._keep(promise)
        return True
