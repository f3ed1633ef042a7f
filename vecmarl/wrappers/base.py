"""What wrappers share: delegation, and state of their own in snapshots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import snapshots
from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment, check_env_type
from vecmarl.core.errors import EnvError, stated
from vecmarl.core.masks import assign
from vecmarl.core.trees import Tree

Step = tuple[Tree, Tensor, Tensor, Info]


class Wrapper(VectorizedEnvironment):
    """Passes every call on to `env`, and its results through `_after_reset` and `_after_step`."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        check_env_type(env)
        super().__init__(env.info, env.number, copy=env._copies, validate=env._validates)
        self.env = env
        self._ledger, self._default_env = env._ledger, env._default_env
        self._own_state: dict[str, Tensor] = {}

    @property
    def unwrapped(self) -> VectorizedEnvironment:
        return self.env.unwrapped

    @property
    def unbatched(self) -> list[dict[str, Any]]:
        return self.env.unbatched

    def reset_all(
        self,
        env_mask: Any = None,
        state: Any = None,
        *,
        seeds: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        mask = self._checked_mask(env_mask)
        names = {name: self._snapshot_name(name) for name in self._own_state}
        # Ours starts anew with a pool's initial state, or an unwrapped environment's snapshot.
        restores = isinstance(state, Mapping) and any(name in state for name in names.values())
        saved = {
            name: snapshots.entry(state, names[name], tensor)
            for name, tensor in (self._own_state if restores else {}).items()
        }

        def finish(result: tuple[Tree, Info]) -> tuple[Tree, Info]:
            if not restores:
                self._begin(mask)
                if isinstance(state, Mapping):
                    self._join(mask)
            for name, tensor in saved.items():
                assign(self._own_state[name], mask, tensor)
            return self._after_reset(mask, *result)

        try:
            result = self.env.reset_all(mask, state, **stated(seeds=seeds, options=options))
        except EnvError as error:
            error.result = error.result and finish(error.result)
            raise
        return finish(result)

    def step_all(self, env_mask: Any, action: Any) -> Step:
        mask = self._checked_mask(env_mask)
        try:
            result = self.env.step_all(mask, action)
        except EnvError as error:  # the other rows did move
            error.result = error.result and self._after_step(mask, action, error.result)
            raise
        return self._after_step(mask, action, result)

    def render_all(self, env_mask: Any = None, record: bool = False) -> np.ndarray | None:
        return self.env.render_all(env_mask, record)

    def sample_actions(self) -> Tree:
        return self.env.sample_actions()

    def seed(self, seed: int | None) -> None:
        self.env.seed(seed)

    def snapshot(self) -> dict[str, Tensor]:
        own = {self._snapshot_name(name): value.clone() for name, value in self._own_state.items()}
        return {**self.env.snapshot(), **own}

    def set_default_env(self, id: int) -> None:
        super().set_default_env(id)
        self.env.set_default_env(id)

    def stop(self) -> None:
        self.env.stop()

    def close(self) -> None:
        super().close()
        self.env.close()

    def _begin(self, mask: Tensor) -> None:
        """Starts the wrapper's own state anew in the masked rows."""

    def _after_reset(self, mask: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        return obs, info

    def _after_step(self, mask: Tensor, action: Any, result: Step) -> Step:
        return result

    def _join(self, mask: Tensor) -> None:
        """Follows `_begin` if the rows may come from a snapshot that has no state of ours."""

    def _snapshot_name(self, name: str) -> str:
        return f"{type(self).__name__}.{name}"


class CountingWrapper(Wrapper):
    """Knows which rows a step really moved, and the length of each row's episode."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        super().__init__(env)
        with torch.inference_mode(False):
            self._own_state["running"] = self._ledger.rows.running.to(env.info.device, copy=True)
            self._own_state["length"] = torch.zeros_like(self._all_rows, dtype=torch.int64)

    def _begin(self, mask: Tensor) -> None:
        self._own_state["running"] |= mask
        self._own_state["length"].masked_fill_(mask, 0)

    def _join(self, mask: Tensor) -> None:
        self._own_state["running"] &= ~mask | self._ledger.rows.running.to(mask.device)

    def _after_reset(self, mask: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        self._own_state["running"] &= ~info["truncated"]  # a reset can fail
        return obs, info

    def _count_step(self, mask: Tensor, result: Step) -> Tensor:
        """The rows that moved."""
        _, _, absorbing, info = result
        moved = mask & self._own_state["running"]
        self._own_state["length"] += moved
        self._own_state["running"] &= ~(absorbing | info["truncated"])
        return moved
