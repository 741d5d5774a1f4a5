"""Distributed locks on a Redis server with the DLOCK module. For asyncio, see `dlock.asyncio`."""

from . import asyncio as asyncio
from ._blocking import Hold, lock, resume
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
from ._lock_class import Lock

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
