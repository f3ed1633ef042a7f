"""Takes rows through the workers, and notes what comes back, failures included."""

import logging
from typing import Any

import numpy as np

from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.errors import failure
from vecmarl.pool.latest import LatestResults
from vecmarl.pool.local import LocalRunner
from vecmarl.pool.workers import WorkerRunner

_log = logging.getLogger("vecmarl.pool")


class Dispatch:
    """A call is noted before it is waited for, so the next one completes it after an interrupt.

    sent: the rows between `send` and `recv`, and whether each really steps.
    sends_reports: whether steps and resets send their report along.
    unreported: why rows have failed since the caller was last told.
    broken: the rows that may have to be built anew.
    """

    def __init__(
        self, runner: WorkerRunner | LocalRunner, latest: LatestResults, episodes: EpisodeTable
    ) -> None:
        self.latest = latest
        self.sent: dict[int, bool] = {}
        self.sends_reports = False
        self.unreported: dict[int, str] = {}
        self.broken: set[int] = set()
        self._runner, self._episodes = runner, episodes
        self._open: tuple[str, list[int]] | None = None

    def idle(self, mask: np.ndarray) -> list[int]:
        """The masked rows, none of which may be under way."""
        envs = mask.nonzero()[0].tolist()
        if self.sent and (busy := [env for env in envs if env in self.sent]):
            raise RuntimeError(
                f"environment {', '.join(map(str, busy[:8]))} has a step under way: "
                "recv it first, or leave it out of env_mask"
            )
        return envs

    def reset(self, envs: list[int], arguments: dict[int, Any]) -> None:
        for env in envs:
            self.latest.failed[env] = False
            self._runner.lost.pop(env, None)
            self.broken.discard(env)
            if env in self.unreported:  # in an interrupted call, and this reset is the cure
                _log.warning("%s", failure({env: self.unreported.pop(env)}))
        self._run("reset", envs, arguments)

    def step(self, active: np.ndarray) -> None:
        envs = self._count(active)
        self._run("step", envs, self._step_arguments(envs))

    def send(self, mask: np.ndarray, active: np.ndarray) -> None:
        self.sent.update(zip(mask.nonzero()[0].tolist(), active[mask].tolist()))
        envs = self._count(active)
        self._runner.request("step", envs, self._step_arguments(envs), one_by_one=True)

    def receive(self, min_ready: int) -> np.ndarray:
        runner, sent = self._runner, self.sent
        if min_ready and not sent:
            raise RuntimeError("no step is under way: call send before recv")
        while runner.listen(block=False):
            pass
        while runner.pending and len(sent) - len(runner.pending) < min_ready:
            runner.listen()
        ready = sorted(sent.keys() - runner.pending)
        self._enter([env for env in ready if sent.pop(env)])
        mask = np.zeros_like(self.latest.failed)
        mask[ready] = True
        return mask

    def ask(
        self, verb: str, envs: list[int], arguments: Any
    ) -> tuple[dict[int, Any], dict[int, str]]:
        """The answers and the faults. These fail no row, unless its worker is lost."""
        self._open = verb, envs
        self._runner.request(verb, envs, arguments)
        self._wait_for(envs)
        notes, faults = _pop_all(self._runner.notes, envs), _pop_all(self._runner.faults, envs)
        if faults:
            self._fail_lost()
            faults, self.unreported = {**faults, **self.unreported}, {}
        return notes, faults

    def settle(self) -> None:
        if self._open is not None:
            verb, envs = self._open
            self._wait_for(envs)
            if verb in ("step", "reset"):
                self._enter(envs)
            else:
                _pop_all(self._runner.notes, envs)
                _pop_all(self._runner.faults, envs)
        if self._runner.lost:
            self._fail_lost()

    def abandon(self, envs: list[int]) -> None:
        """Ends these episodes as failed ones, though their environments are sound."""
        self._episodes.fail(envs)
        self.latest.failed[envs] = True

    def _count(self, active: np.ndarray) -> list[int]:
        self._episodes.views.clock[:] += active
        return active.nonzero()[0].tolist()

    def _step_arguments(self, envs: list[int]) -> Any:
        return dict.fromkeys(envs, (True,)) if self.sends_reports else None

    def _run(self, verb: str, envs: list[int], arguments: Any) -> None:
        self._open = verb, envs
        self._runner.request(verb, envs, arguments)
        self.settle()

    def _wait_for(self, envs: list[int]) -> None:
        while not self._runner.pending.isdisjoint(envs):
            self._runner.listen()
        self._open = None

    def _enter(self, envs: list[int]) -> None:
        runner, latest = self._runner, self.latest
        faults = runner.faults and _pop_all(runner.faults, envs)
        if faults:
            envs = [env for env in envs if env not in faults]
        latest.take(envs, runner.notes)
        if faults:
            self._fail(faults)
        if runner.lost:
            self._fail_lost()

    def _fail_lost(self) -> None:
        """Rows that had finished lose nothing with their worker, and sent ones wait for `recv`."""
        lost = _pop_all(
            self._runner.lost, [env for env in self._runner.lost if env not in self.sent]
        )
        running = self._episodes.views.running
        self.broken.update(lost)
        self._fail({env: cause for env, cause in lost.items() if running[env]})

    def _fail(self, causes: dict[int, str]) -> None:
        envs = list(causes)
        self.abandon(envs)
        self.broken.update(envs)
        self.latest.clear_events(envs)
        self.latest.extras.unfetched.difference_update(envs)
        self.unreported.update(causes)


def _pop_all(entries: dict[int, Any], envs: list[int]) -> dict[int, Any]:
    return {env: entries.pop(env) for env in envs if env in entries}
