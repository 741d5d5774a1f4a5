"""The one thread that keeps time for all the blocking holds of a process."""

import heapq
import itertools
import math
import threading
from collections.abc import Callable
from time import monotonic

from ._runtime import logger


class Entry:
    __slots__ = ("action",)

    def __init__(self, action: Callable[[], None]) -> None:
        self.action: Callable[[], None] | None = action

    def cancel(self) -> None:
        self.action = None


class Scheduler:
    """A cancelled entry keeps its turn, so a run of short holds does not wake the thread."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._changed = threading.Condition(self._mutex)
        self._heap: list[tuple[float, int, Entry]] = []
        self._order = itertools.count()
        self._wakes_at = math.inf
        self._prune_at = 256
        self._started = False

    def at(self, when: float, action: Callable[[], None]) -> Entry:
        entry = Entry(action)
        with self._mutex:
            if len(self._heap) >= self._prune_at:
                self._heap = [item for item in self._heap if item[2].action]
                heapq.heapify(self._heap)
                self._prune_at = 256 + 2 * len(self._heap)
            heapq.heappush(self._heap, (when, next(self._order), entry))
            if not self._started:
                threading.Thread(target=self._run, name="dlock-scheduler", daemon=True).start()
                self._started = True
            if when < self._wakes_at:
                self._wakes_at = when
                self._changed.notify()
        return entry

    def _run(self) -> None:
        while True:
            self._fire(self._next())

    def _next(self) -> Entry:
        with self._mutex:
            while True:
                self._wakes_at = self._heap[0][0] if self._heap else math.inf
                if (left := self._wakes_at - monotonic()) <= 0:
                    return heapq.heappop(self._heap)[2]
                self._changed.wait(min(left, 3600))

    @staticmethod
    def _fire(entry: Entry) -> None:
        try:
            if action := entry.action:
                action()
        except Exception:
            logger.exception("A timer failed.")
