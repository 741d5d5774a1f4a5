"""The same locks for the clients of `redis.asyncio`."""

from ._errors import (
    LockBusy,
    LockDeadlock,
    LockDenied,
    LockGrace,
    LockLost,
    LockRefused,
    LockUnavailable,
    NoModule,
)
from ._lock_class import AsyncLock as Lock
from ._nonblocking import Hold, lock, resume

__all__ = [
    "Hold",
    "Lock",
    "LockBusy",
    "LockDeadlock",
    "LockDenied",
    "LockGrace",
    "LockLost",
    "LockRefused",
    "LockUnavailable",
    "NoModule",
    "lock",
    "resume",
]
