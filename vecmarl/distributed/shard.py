"""The actor's side: one part of the batch. Arrays cross, which Ray passes without pickling."""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np
import torch

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import BatchWarning
from vecmarl.core.internals import Internals
from vecmarl.core.memory import Allocator
from vecmarl.core.simulator import Simulator
from vecmarl.core.trees import Tree, map_leaves


def to_arrays(tree: Tree) -> Tree:
    return map_leaves(lambda tensor: tensor.cpu().numpy(), tree)


def _compile_kernels(env: VectorizedEnvironment) -> None:
    """Plays a step and takes it back, so that no later call spends its timeout on compiling."""
    if isinstance(env := env.unwrapped, Simulator):
        # A rule's own error belongs to the call that meets it.
        with Internals(env).scoring(Internals(env).batch.all_rows), suppress(Exception):
            env.reset_all()
            env.step_all(None, env.sample_actions())


class Shard:
    """A reply may hold `rows` (the latest results), `reward`, `episodes` and a `value`."""

    def build(self, paths: list[str], recipe: bytes, threads: int, episodes: Tree) -> Tree:
        """`episodes` carries streams and options over from a shard that failed."""
        sys.path += [path for path in paths if path not in sys.path]
        torch.set_num_threads(threads)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BatchWarning)
            self.env = env = cloudpickle.loads(recipe)()
        self._internals = Internals(env)
        self.episodes, self.batch = self._internals.episodes, self._internals.batch
        _compile_kernels(env)
        self.obs, self.info = env.reset_all(torch.zeros(env.number, dtype=torch.bool))
        for name, saved in (episodes or {}).items():
            self.episodes.tensors()[name].copy_(torch.tensor(saved))
        return {"value": (env.info, self.episodes.declared, self._reply())}

    def reset(self, mask: np.ndarray, state: Tree, seeds: Any, options: Any) -> Tree:
        self.obs, self.info = self.env.reset_all(mask, state, seeds=seeds, options=options)
        return self._reply()

    def try_restore(self, mask: np.ndarray, state: Tree) -> Tree:
        """What restoring `state` would raise, so that no shard moves unless all can."""
        refusal = None
        with self._internals.scoring(self.batch.all_rows):
            try:
                self.env.reset_all(mask, state)
            except (ValueError, TypeError) as error:
                refusal = error
        self.obs, self.info = self.env.reset_all(~self.batch.all_rows)
        return {"value": refusal}

    def step(self, mask: np.ndarray, action: Tree) -> Tree:
        self.obs, reward, _, self.info = self.env.step_all(mask, action)
        return {**self._reply(), "reward": to_arrays(reward)}

    def abandon(self, mask: np.ndarray) -> Tree:
        self._internals.abandon(self.batch.mask(mask))
        return {"episodes": to_arrays(self.episodes.tensors())}

    def seed(self, seed: int) -> Tree:
        self.env.seed(seed)
        return {"episodes": to_arrays(self.episodes.tensors())}

    def sample(self) -> Tree:
        action = to_arrays(self.env.sample_actions())
        return {"value": action, "episodes": to_arrays(self.episodes.tensors())}

    def snapshot(self) -> Tree:
        return {"value": to_arrays(self.env.snapshot())}

    def render(self, mask: np.ndarray) -> Tree:
        return {"value": self.env.render_all(mask, record=True)}

    def rollout(
        self, packed_policy: bytes, n_steps: int, keep: tuple[str, ...], copy: bool
    ) -> Tree:
        env, running = self.env, self.episodes.rows.running
        policy: Callable[[Tree, Tree], Tree] | None = cloudpickle.loads(packed_policy)
        history: dict[str, Tree] = {}
        allocator = Allocator()
        needs_copies = copy and not self.batch.copies  # the shard's own environment may give views

        def note(step: int, **values: Tree) -> None:
            for name in values.keys() & set(keep):
                arrays = to_arrays(values[name])
                if name not in history:
                    history[name] = map_leaves(
                        lambda a: np.empty((n_steps, *a.shape), a.dtype), arrays
                    )
                map_leaves(
                    lambda column, array: column.__setitem__(step, array), history[name], arrays
                )

        with torch.no_grad():
            for step in range(n_steps):
                if not running.all():
                    self.obs, self.info = env.reset_all(~running)
                note(step, obs=self.obs, info=self.info)
                if policy is None:
                    action = env.sample_actions()
                else:
                    action = policy(*allocator.hand_over((self.obs, self.info), needs_copies))
                note(step, action=self.batch.actions.check(action, running, validate=False))
                self.obs, reward, absorbing, self.info = env.step_all(None, action)
                note(step, reward=reward, absorbing=absorbing, truncated=self.info["truncated"])
                note(step, next_obs=self.obs)
        return {**self._reply(), "value": history}

    def _reply(self) -> Tree:
        return to_arrays({"rows": (self.obs, self.info), "episodes": self.episodes.tensors()})
