"""Distributed locks on a Redis server with the DLOCK module. For asyncio, see `dlock.asyncio`."""

from . import asyncio as asyncio
from ._blocking import Hold, lock, resume
from ._election import Candidate, Leader, Stop, leader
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
from ._lock_class import Lock
from ._status import Holder, Status, Waiter, inspect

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
    "Stop",
    "Waiter",
    "inspect",
    "key_format",
    "leader",
    "lock",
    "resume",
]
