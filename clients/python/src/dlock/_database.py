"""Refuses a client that has run SELECT, which moves one of its connections and none of ours."""

import re
from collections.abc import Callable
from typing import Any

from ._errors import ERROR_REPLIES, Failure, LockRefused, classify
from ._runtime import resolve


class _SelectWatch:
    """A client's callback for SELECT. It knows whether the database needs another look."""

    is_verified = False

    def __init__(self, callback: Callable[..., Any] | None) -> None:
        self._callback = callback

    def __call__(self, reply: Any, **options: Any) -> Any:
        self.is_verified = False
        return self._callback(reply, **options) if self._callback else reply


def is_verified(client: Any) -> bool:
    watch = client.response_callbacks.get("SELECT")
    return isinstance(watch, _SelectWatch) and watch.is_verified


async def verify(client: Any) -> None:
    if not isinstance(watch := client.response_callbacks.get("SELECT"), _SelectWatch):
        client.set_response_callback("SELECT", watch := _SelectWatch(watch))
    try:
        info = await resolve(client.execute_command("CLIENT", "INFO"))
    except ERROR_REPLIES as error:
        if classify(error).is_temporary:
            raise
        info = ""  # The user may not ask.
    ours = int(client.connection_pool.connection_kwargs.get("db") or 0)
    if (theirs := re.search(r" db=(\d+)", str(info))) and int(theirs[1]) != ours:
        raise Failure(LockRefused, f"The client has run SELECT. Make it with db={theirs[1]}.")
    watch.is_verified = True
