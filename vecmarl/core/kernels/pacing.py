"""Threads only while they pay. On a busy machine, a launch waits for its slowest thread."""

import sys

# In seconds. A sleeping thread is slow to wake, and even an idle machine stalls now and then.
_FIRST_CREDIT, _MOST_CREDIT = 0.002, 0.05
_WORTH = 1.15  # the speed-up at which threads break even, as they also spin between launches
_REST_PER_LOSS, _LONGEST_REST = 60, 3.0


class Pacer:
    """Keeps count of the time that threads save. When it runs out, half as many run for a while."""

    def __init__(self) -> None:
        self._credit, self._limit, self._until = _FIRST_CREDIT, sys.maxsize, 0.0

    def allowed(self, n_threads: int, now: float) -> int:
        return min(n_threads, self._limit) if now < self._until else n_threads

    def record(self, n_threads: int, work: float, began: float, ended: float) -> None:
        """`work` is the processor time of all threads: what one would have taken."""
        self._credit = min(self._credit + work - (ended - began) * _WORTH, _MOST_CREDIT)
        if self._credit < 0:
            rest = (_FIRST_CREDIT - self._credit) * _REST_PER_LOSS
            self._until = min(max(self._until, ended) + rest, ended + _LONGEST_REST)
            self._credit, self._limit = _FIRST_CREDIT, n_threads // 2
