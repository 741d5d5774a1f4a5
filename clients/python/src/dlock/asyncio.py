"""The same locks for the clients of `redis.asyncio`."""

from ._election import AsyncCandidate as Candidate
from ._election import Leader
from ._election import async_leader as leader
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
from ._keys import key_format
from ._lock_class import AsyncLock as Lock
from ._nonblocking import Hold, lock, resume
from ._status import Holder, Status, Waiter
from ._status import async_inspect as inspect

__all__ = [
    "Candidate",
    "Hold",
    "Holder",
    "Leader",
    "Lock",
    "LockBusy",
    "LockDeadlock",
    "LockDenied",
    "LockGrace",
    "LockLost",
    "LockRefused",
    "LockUnavailable",
    "NoModule",
    "Status",
    "Waiter",
    "inspect",
    "key_format",
    "leader",
    "lock",
    "resume",
]
