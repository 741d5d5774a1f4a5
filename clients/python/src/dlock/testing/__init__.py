"""Locks in memory, for unit tests that have no server."""

from ._stand_in import StandIn

__all__ = ["StandIn"]
