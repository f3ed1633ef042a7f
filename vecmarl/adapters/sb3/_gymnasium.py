"""A pool of Gymnasium environments, as `DummyVecEnv` would show them."""

from copy import deepcopy
from typing import Any

import numpy as np

from vecmarl.adapters._agents import split_metrics
from vecmarl.adapters.sb3._agents import AgentsVecEnv, Indices
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.masks import EnvMask
from vecmarl.core.trees import Info, Tree


class GymnasiumVecEnv(AgentsVecEnv):
    """An entry is a row. A name that its environment lacks is looked up in the batch."""

    _options_hold = False

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._pool: Any = env.unwrapped
        self._reporter = Internals(env).reporter
        self._reporter.start()
        super().__init__(env)
        self._has_own_masks = self._hosts("action_masks", [0])

    def seed(self, seed: int | None = None) -> Any:
        return (
            super().seed(seed) if self._reporter.reseeds else super(AgentsVecEnv, self).seed(seed)
        )

    def legal(self, info: Info) -> np.ndarray:
        if not self._has_own_masks:
            return super().legal(info)
        running = Internals(self.env).episodes.rows.running.numpy()
        masks = np.stack(self._pool.call("action_masks", env_mask=running))
        legal = np.ones((self.num_envs, *masks.shape[1:]), masks.dtype)
        legal[running] = masks
        return legal

    def has_attr(self, attr_name: str) -> bool:
        return self._hosts(attr_name, None) or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        if attr_name == "action_masks" and not (self._has_own_masks or "action_mask" in self._info):
            raise AttributeError("the environments have no action_masks(), and give no action_mask")
        if attr_name == "render_mode" or not self._hosts(attr_name, indices):
            return super().get_attr(attr_name, indices)
        return self._inspect("member", indices, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        is_wrappers = self._owner_of(attr_name) is not None and not hasattr(self._pool, attr_name)
        if is_wrappers and not self._hosts(attr_name, indices):
            super().set_attr(attr_name, value, indices)
        else:
            self._pool.set_attr(attr_name, [value] * self.num_envs, env_mask=self._mask(indices))

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        is_masks = method_name == "action_masks"  # which is asked for at every step
        if not (self._has_own_masks if is_masks else self._hosts(method_name, indices)):
            return super().env_method(method_name, *args, indices=indices, **kwargs)
        results = self._pool.call(method_name, *args, env_mask=self._mask(indices), **kwargs)
        return self._in_order(results, indices)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        name = wrapper_class.__module__, wrapper_class.__qualname__
        return [name in names for names in self._inspect("wrappers", indices)]

    def _restart(self, rows: EnvMask, **choices: Any) -> Tree:
        obs = super()._restart(rows, **choices)
        chosen = np.flatnonzero(self._batch.mask(rows).cpu()).tolist()
        for row, report in zip(chosen, self._reporter.reports(chosen)):
            self.reset_infos[row] = report.verbatim.info if report.verbatim else {}
        return obs

    def _infos(self, info: Info) -> list[Info]:
        """The environments' own, with the metrics of our wrappers, and `failed` if it is so."""
        shared, per_agent = split_metrics(info, self.env)
        pools = self._pool.info.metrics
        added = ({n: v for n, v in part.items() if n not in pools} for part in (shared, per_agent))
        infos, failed = self._numbers(*added), info["failed"].tolist()
        for row, report in enumerate(self._reporter.reports(range(self.num_envs))):
            verbatim = None if failed[row] else report.verbatim
            own = {"failed": True} if verbatim is None else deepcopy(verbatim.info)
            infos[row] = {**own, **infos[row], "TimeLimit.truncated": False}
        return infos

    def _hosts(self, name: str, indices: Indices) -> bool:
        return all(self._inspect("has", indices, name))

    def _inspect(self, question: str, indices: Indices, *about: str) -> list[Any]:
        rows = np.flatnonzero(self._mask(indices)).tolist()
        return self._in_order(self._reporter.inspect(question, rows, *about), indices)

    def _mask(self, indices: Indices) -> np.ndarray:
        mask = np.zeros(self.num_envs, bool)
        mask[list(self._get_indices(indices))] = True
        return mask

    def _in_order(self, of_rows: list[Any], indices: Indices) -> list[Any]:
        places = self._mask(indices).cumsum() - 1
        return [of_rows[places[index]] for index in self._get_indices(indices)]
