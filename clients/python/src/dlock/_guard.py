"""The arguments of `lock` and `resume`, which are the same in both APIs."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from ._keys import KeySource, key_format, key_maker
from ._library import Client, check_class
from ._terms import LEASE_MS, TIMEOUT_MS, YEAR_MS, Key, Terms, keys_of, options_of, suffix_of, whole

H = TypeVar("H")
G = TypeVar("G", bound="Guard[Any]")


class Guard(Generic[H]):
    _is_blocking: bool
    _hold: H

    def __init__(
        self,
        client: Client,
        key: Key | Iterable[Key] | KeySource,
        *,
        label: str | None = None,
        lease_ms: int | None = None,
        wait_ms: float | None = 10_000,
        shared: bool = False,
        limit: int | None = None,
        weight: int | None = None,
        min_hold_ms: int | None = None,
        max_hold_ms: int | None = None,
        renew: bool = True,
        on_lost: Callable[[H], object] | None = None,
        foreign_is_busy: bool = False,
        timeout_ms: int = TIMEOUT_MS,
    ) -> None:
        check_class(client.__class__, self._is_blocking)  # Not type(), so that lazy proxies work.
        if on_lost and self._is_blocking and inspect.iscoroutinefunction(on_lost):
            raise TypeError("on_lost cannot be `async def` here. Use dlock.asyncio.")
        if wait_ms is not None and not wait_ms >= 0:
            raise ValueError(f"wait_ms must be None or at least 0, not {wait_ms}.")
        cap = YEAR_MS if max_hold_ms is None else whole("max_hold_ms", max_hold_ms)
        lease_ms = min(LEASE_MS, cap) if lease_ms is None else whole("lease_ms", lease_ms, cap)
        timeout_ms = whole("timeout_ms", timeout_ms)
        words = options_of(shared, limit, weight, min_hold_ms, max_hold_ms)
        self._key_source: KeySource | None = None
        if isinstance(key, key_format) or callable(key):
            self._key_source = key
            keys: tuple[Key, ...] = ()
        else:
            keys = keys_of(key)
        terms = Terms(keys, lease_ms, wait_ms, renew, timeout_ms, foreign_is_busy, words)
        terms.owner_suffix = suffix_of(label)
        self._client, self._terms, self._on_lost = client, terms, on_lost
        self._unused = [True]

    @classmethod
    def resume(
        cls: type[G],
        client: Client,
        key: Key | Iterable[Key],
        owner: str,
        token: int,
        *,
        lease_ms: int = LEASE_MS,
        renew: bool = True,
        on_lost: Callable[[H], object] | None = None,
        timeout_ms: int = TIMEOUT_MS,
    ) -> G:
        """Takes over a detached hold for a block. Raises LockLost if it has ended."""
        new = cls(
            client, key, lease_ms=lease_ms, renew=renew, on_lost=on_lost, timeout_ms=timeout_ms
        )
        new._terms.existing = owner, whole("token", token, 2**53)
        return new

    def _use_up(self) -> None:
        if not self._terms.keys:
            raise TypeError("Only a decorator can take its key from arguments.")
        try:
            self._unused.pop()
        except IndexError:
            raise RuntimeError("Call lock() again for each block.") from None

    def _for_calls(self: G, function: Callable[..., object]) -> Callable[..., G]:
        """Returns what makes a guard from the arguments of each call."""
        make_key = key_maker(self._key_source, function) if self._key_source else None

        def for_call(*args: object, **kwargs: object) -> G:
            fresh = copy.copy(self)
            fresh._unused = [True]
            if make_key:
                keys = keys_of(make_key(*args, **kwargs))
                fresh._terms = dataclasses.replace(self._terms, keys=keys)
            return fresh

        return for_call

    def _withdraw(self) -> None:
        """Makes a wait fail, even one that has not started. Nothing happens to a hold."""
        self._terms.is_withdrawn = True
        if hold := getattr(self, "_hold", None):
            hold._lease.claim.interrupt()
