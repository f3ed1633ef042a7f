"""The actor's side: one part of the batch. Arrays cross, which Ray passes without pickling."""

import sys
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import BatchWarning
from vecmarl.core.internals import Internals
from vecmarl.core.policies import Policy
from vecmarl.core.simulator import Simulator
from vecmarl.core.trees import Tree, at, leaves, map_leaves


class Reply(NamedTuple):
    """episodes: the shard's part of the `EpisodeTable`, or `{}` if that is not to be taken over.

    results: `(obs, info)`, after a method that moves rows.
    """

    value: Any
    episodes: dict[str, np.ndarray]
    results: Tree = None


def to_arrays(tree: Tree) -> Tree:
    return map_leaves(lambda tensor: tensor.cpu().numpy(), tree)


def _compile_kernels(env: VectorizedEnvironment) -> None:
    """Plays a step and takes it back, so that no later call spends its timeout on compiling."""
    if isinstance(env := env.unwrapped, Simulator):
        before = env.snapshot()
        with suppress(Exception):  # a scenario's own error belongs to the call that meets it
            env.reset_all()
            env.step_all(None, env.sample_actions())
        env.reset_all(None, before)


class Shard:
    """The driver keeps the episodes' book-keeping, and lends it for each call."""

    def build(self, paths: list[str], recipe: bytes, threads: int) -> Reply:
        sys.path += [path for path in paths if path not in sys.path]
        torch.set_num_threads(threads)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BatchWarning)
            self.env = env = cloudpickle.loads(recipe)()
        self.episodes, self.batch = Internals(env).episodes, Internals(env).batch
        _compile_kernels(env)
        self.obs, self.info = env.reset_all(torch.zeros(env.number, dtype=torch.bool))
        return Reply((env.info, self.episodes.declared, self._reply(None, moved=True)), {})

    def run(self, method: str, episodes: dict[str, np.ndarray], *arguments: Any) -> Reply:
        for name, tensor in self.episodes.tensors().items():
            tensor.copy_(torch.tensor(episodes[name]))
        value = getattr(self, method)(*arguments)
        return self._reply(value, moved=method in ("reset", "step", "rollout"))

    def reset(self, mask: np.ndarray, state: Tree, seeds: np.ndarray | None, options: Tree) -> None:
        self.obs, self.info = self.env.reset_all(mask, state, seeds=seeds, options=options)

    def try_restore(self, mask: np.ndarray, state: Tree) -> Exception | None:
        """What restoring `state` would raise, so that no shard moves unless all can."""
        before = self.env.snapshot()
        try:
            self.env.reset_all(mask, state)
        except (ValueError, TypeError) as error:
            return error
        self.obs, self.info = self.env.reset_all(None, before)
        return None

    def step(self, mask: np.ndarray, action: Tree) -> np.ndarray:
        self.obs, reward, _, self.info = self.env.step_all(mask, action)
        return to_arrays(reward)

    def sample(self) -> Tree:
        return to_arrays(self.env.sample_actions())

    def snapshot(self) -> Tree:
        return to_arrays(self.env.snapshot())

    def render(self, mask: np.ndarray) -> np.ndarray:
        return self.env.render_all(mask, record=True)

    def rollout(self, packed_policy: bytes, n_steps: int, keep: set[str], copy: bool) -> Tree:
        env, running = self.env, self.episodes.rows.running
        policy: Policy | None = cloudpickle.loads(packed_policy)
        history: dict[str, Tree] = {}

        def column(array: np.ndarray) -> np.ndarray:
            return np.empty((n_steps, *array.shape), array.dtype)

        def record(step: int, **values: Tree) -> None:
            for name in values.keys() & keep:
                arrays = to_arrays(values[name])
                if step == 0:
                    history[name] = map_leaves(column, arrays)
                for path, array in leaves(arrays):
                    at(history[name], path)[step] = array

        with torch.no_grad():
            for step in range(n_steps):
                if not running.all():
                    self.obs, self.info = env.reset_all(~running)
                record(step, obs=self.obs, info=self.info)
                if policy is None:
                    action = env.sample_actions()
                else:  # the shard's own environment may hand out views
                    action = policy(*self.batch.allocator.hand_over((self.obs, self.info), copy))
                record(step, action=self.batch.actions.check(action, running, validate=False))
                self.obs, reward, absorbing, self.info = env.step_all(None, action)
                record(step, reward=reward, absorbing=absorbing, truncated=self.info["truncated"])
                record(step, next_obs=self.obs)
        return history

    def _reply(self, value: Any, moved: bool) -> Reply:
        results = to_arrays((self.obs, self.info)) if moved else None
        return Reply(value, to_arrays(self.episodes.tensors()), results)
