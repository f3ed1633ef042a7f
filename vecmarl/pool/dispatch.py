"""Takes rows through the workers, and records what comes back, failures included."""

import logging
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from vecmarl.backends.spec import Spec
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.errors import failure
from vecmarl.core.masks import all_true
from vecmarl.core.trees import Tree
from vecmarl.pool import wire
from vecmarl.pool.actions import PoolActions
from vecmarl.pool.interrupts import DeferredInterrupts
from vecmarl.pool.latest import LatestResults

_log = logging.getLogger("vecmarl.pool")


class Runner(ABC):
    """Runs the environments. A requested one leaves `pending` once, with any answer or fault.

    lost: all the environments of a dead or hung worker, with the cause.
    """

    def __init__(self) -> None:
        self.interrupts = DeferredInterrupts()
        self.pending: set[int] = set()
        self.answers: dict[int, Any] = {}
        self.faults: dict[int, str] = {}
        self.lost: dict[int, str] = {}

    @abstractmethod
    def share(self, spec: Spec, size: int) -> memoryview:
        """Makes room for the tables, and has the environments attach to them."""

    @abstractmethod
    def request(
        self, method: str, envs: list[int], arguments: wire.Arguments, one_by_one: bool = False
    ) -> None:
        """Asks for `HostedEnv.<method>` of each of the sorted `envs`, without waiting."""

    @abstractmethod
    def listen(self, block: bool = True) -> bool:
        """Takes in what has come, waiting at most for the next deadline. False if nothing had."""

    @abstractmethod
    def close(self) -> None:
        """Closes the environments. In a fork it does nothing."""


class Dispatch:
    """A call is noted before it is waited for, so the next one completes it after an interrupt.

    sent: the rows between `send` and `recv`, and whether each really steps.
    sends_reports: whether steps and resets send their report along.
    unreported: why rows have failed since the caller was last told.
    broken: the rows that may have to be built anew.
    """

    def __init__(
        self, runner: Runner, latest: LatestResults, actions: PoolActions, episodes: EpisodeTable
    ) -> None:
        self.latest, self.actions = latest, actions
        self.sent: dict[int, bool] = {}
        self.sends_reports = False
        self.unreported: dict[int, str] = {}
        self.broken: set[int] = set()
        self._runner, self._episodes = runner, episodes
        self._everyone = torch.from_numpy(np.ones_like(latest.failed))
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

    def reset(self, envs: list[int], arguments: wire.Arguments) -> None:
        for env in envs:
            self.latest.failed[env] = False
            self._runner.lost.pop(env, None)
            self.broken.discard(env)
            if env in self.unreported:  # in an interrupted call, and this reset is the cure
                _log.warning("%s", failure({env: self.unreported.pop(env)}))
        self._run("reset", envs, arguments)

    def step(self, mask: np.ndarray, action: Tree) -> None:
        self._run("step", *self._prepare_step(mask, action))

    def send(self, mask: np.ndarray, action: Tree) -> None:
        envs, arguments = self._prepare_step(mask, action)
        self.sent |= dict.fromkeys(mask.nonzero()[0].tolist(), False) | dict.fromkeys(envs, True)
        self._runner.request("step", envs, arguments, one_by_one=True)

    def receive(self, min_ready: int) -> np.ndarray:
        runner, sent = self._runner, self.sent
        if min_ready and not sent:
            raise RuntimeError("no step is under way: call send before recv")
        while runner.listen(block=False):
            pass
        while runner.pending and len(sent) - len(runner.pending) < min_ready:
            runner.listen()
        ready = sorted(sent.keys() - runner.pending)
        self._take_results([env for env in ready if sent.pop(env)])
        mask = np.zeros_like(self.latest.failed)
        mask[ready] = True
        return mask

    def ask(
        self, method: str, envs: list[int], arguments: wire.Arguments
    ) -> tuple[dict[int, Any], dict[int, str]]:
        """The answers and the faults. These fail no row, unless its worker is lost."""
        self._open = method, envs
        self._runner.request(method, envs, arguments)
        self._wait_for(envs)
        answers, faults = _pop_all(self._runner.answers, envs), _pop_all(self._runner.faults, envs)
        if faults:
            self._fail_lost()
            faults, self.unreported = {**faults, **self.unreported}, {}
        return answers, faults

    def settle(self) -> None:
        if self._open is not None:
            method, envs = self._open
            self._wait_for(envs)
            if method in ("step", "reset"):
                self._take_results(envs)
            else:
                _pop_all(self._runner.answers, envs)
                _pop_all(self._runner.faults, envs)
        if self._runner.lost:
            self._fail_lost()

    def abandon(self, envs: list[int]) -> None:
        """Ends these episodes as failed ones, though their environments are sound."""
        self._episodes.fail(envs)
        self.latest.failed[envs] = True

    def _prepare_step(self, mask: np.ndarray, action: Tree) -> tuple[list[int], wire.Arguments]:
        """Checks and counts a step, and writes its actions. Returns the request for it."""
        if self.sent:
            self.idle(mask)
        moving, active, rows = mask, self._everyone, ...
        if not (all_true(mask) and all_true(self._episodes.views.running)):
            active = self._episodes.active(mask, True)
            rows = moving = active.numpy()  # type: ignore[assignment]
        self.actions.write(self.actions.check(action, active, True), rows, self.latest.action_mask)
        self._episodes.views.clock[:] += moving
        envs = moving.nonzero()[0].tolist()
        return envs, dict.fromkeys(envs, (True,)) if self.sends_reports else {}

    def _run(self, method: str, envs: list[int], arguments: wire.Arguments) -> None:
        self._open = method, envs
        self._runner.request(method, envs, arguments)
        self.settle()

    def _wait_for(self, envs: list[int]) -> None:
        while not self._runner.pending.isdisjoint(envs):
            self._runner.listen()
        self._open = None

    def _take_results(self, envs: list[int]) -> None:
        outcomes, faults = _pop_all(self._runner.answers, envs), _pop_all(self._runner.faults, envs)
        self.latest.update([env for env in envs if env not in faults] if faults else envs, outcomes)
        if faults:
            self._fail(faults)
        if self._runner.lost:
            self._fail_lost()

    def _fail_lost(self) -> None:
        """Rows that had finished lose nothing with their worker, and sent ones wait for `recv`."""
        idle = [env for env in self._runner.lost if env not in self.sent]
        lost = _pop_all(self._runner.lost, idle)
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
    return {env: entries.pop(env) for env in envs if env in entries} if entries else {}
