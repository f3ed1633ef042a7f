"""Starting, asking and ending the actors, with a deadline on every answer."""

import contextlib
import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from vecmarl.distributed import cluster
from vecmarl.distributed.shard import Shard

# A new actor imports torch, and may compile kernels.
START_TIMEOUT = 300.0
_LEAST_WAIT = 0.05


class Actors:
    """A call is noted before it is waited for, so the next one completes it after an interrupt."""

    def __init__(
        self, recipes: list[bytes], address: str | None, actor_options: Mapping[str, Any]
    ) -> None:
        self._recipes = recipes
        # No CPU is reserved by default, so more shards than cores still start.
        self._options = {"num_cpus": 0, "scheduling_strategy": "SPREAD", **actor_options}
        self.handles: list[Any] = [None] * len(recipes)
        self._pending: dict[int, tuple[Any, float, float]] = {}
        self._owns_ray = cluster.join(address)

    def start(self, shard: int, episodes: Any, timeout: float) -> None:
        self.handles[shard] = ray.remote(Shard).options(**self._options).remote()
        paths = [os.path.abspath(path) for path in sys.path]
        threads = max(1, int(self._options["num_cpus"]))
        arguments = (paths, self._recipes[shard], threads, episodes)
        self.send(shard, "build", arguments, max(timeout, START_TIMEOUT))

    def send(self, shard: int, method: str, arguments: tuple[Any, ...], timeout: float) -> None:
        reply = getattr(self.handles[shard], method).remote(*arguments)
        self._pending[shard] = (reply, timeout, time.monotonic() + timeout)

    def collect(self) -> tuple[dict[int, Any], dict[int, Exception]]:
        """The answers and the faults of all that was sent. `settle` must follow."""
        answers: dict[int, Any] = {}
        faults: dict[int, Exception] = {}
        if not self._pending:
            return answers, faults
        replies, timeouts, deadlines = zip(*self._pending.values())
        # Answers travel in time of their own, or a hung shard would use it up for all.
        answered = _wait(replies, max(deadlines) - time.monotonic(), fetch_local=False)
        arrived = set(_wait(answered, max(timeouts), fetch_local=True))
        for shard, (reply, timeout, _) in self._pending.items():
            try:
                if reply not in arrived:
                    raise ray.exceptions.GetTimeoutError
                answers[shard] = ray.get(reply, timeout=max(timeout, _LEAST_WAIT))
            except ray.exceptions.GetTimeoutError:
                faults[shard] = TimeoutError(f"no answer within {timeout:g} s")
            except ray.exceptions.RayError as error:
                faults[shard] = error
        return answers, faults

    def settle(self) -> None:
        self._pending = {}

    def end(self, shard: int) -> None:
        actor, self.handles[shard] = self.handles[shard], None
        if actor is not None and ray.is_initialized():
            with contextlib.suppress(ray.exceptions.RayError, ValueError):
                ray.kill(actor)

    def close(self) -> None:
        try:
            for shard in range(len(self.handles)):
                self.end(shard)
        finally:
            if self._owns_ray:
                cluster.leave()


def _wait(replies: Sequence[Any], seconds: float, fetch_local: bool) -> list[Any]:
    """Those that are ready when all are, or when the time is up."""
    if not replies:
        return []
    timeout = max(seconds, _LEAST_WAIT)
    count = len(replies)
    return ray.wait(list(replies), num_returns=count, timeout=timeout, fetch_local=fetch_local)[0]
