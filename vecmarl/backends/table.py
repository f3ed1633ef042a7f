"""How results and actions lie in memory: one record for each environment."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vecmarl.backends.spec import Space, Spec, flags, reals
from vecmarl.core.trees import Tree, at, leaves, map_leaves

_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Field:
    shape: tuple[int, ...]
    dtype: str
    blank: np.ndarray | bool


class Layout:
    """Records of whole cache lines, so that workers never write to the same one."""

    def __init__(self, fields: Tree) -> None:
        self._fields = fields
        self._offsets: dict[Field, int] = {}
        end = 0
        for _, field in leaves(fields):
            self._offsets[field] = end = _round_up(end, 8)
            end += int(np.prod(field.shape, dtype=object)) * np.dtype(field.dtype).itemsize
        self.size = _round_up(max(end, 1), _CACHE_LINE)

    def arrays(self, records: np.ndarray) -> Tree:
        """`[E, ...]` views of `[E, size]` bytes, nested as the fields are."""

        def view(field: Field) -> np.ndarray:
            entries = records[:, self._offsets[field] :].view(field.dtype)
            return entries[:, : int(np.prod(field.shape))].reshape(len(records), *field.shape)

        return map_leaves(view, self._fields)

    def blank(self, count: int = 1) -> np.ndarray:
        """The records of environments that have reported nothing yet."""
        records = np.zeros((count, self.size), np.uint8)
        arrays = self.arrays(records)
        for path, field in leaves(self._fields):
            at(arrays, path)[...] = field.blank
        return records


class Tables:
    """The results of all environments, and after them their actions."""

    def __init__(self, spec: Spec, n_envs: int) -> None:
        def of_agents(spaces: Tree, make: Callable[[Space, int], Field]) -> Tree:
            def batch(part: Tree, count: int) -> Tree:
                return map_leaves(lambda space: make(space, count), part)

            if not spec.by_group:
                return batch(spaces, len(spec.agents))
            return {group: batch(part, len(spec.groups[group])) for group, part in spaces.items()}

        team = len(spec.agents)
        info = map_leaves(_inside, dict(spec.info))
        info["agent_mask"] = _true(flags(), team)
        if spec.masks:
            info["action_mask"] = of_agents(spec.masks, _true)
            info["invalid_action"] = _inside(flags(), team)
        if spec.final_obs:
            info["final_obs"] = of_agents(spec.observation, _inside)
        self.results = Layout(
            {
                "obs": of_agents(spec.observation, _inside),
                "reward": _inside(reals(), team),
                "info": info,
            }
        )
        self.actions = Layout(of_agents(spec.action, _inside))
        self._n_envs, self.size = n_envs, n_envs * (self.results.size + self.actions.size)

    def split(self, memory: memoryview) -> tuple[np.ndarray, np.ndarray]:
        """The records of results and those of actions, each as `[E, size]` bytes."""
        results, actions = np.split(np.asarray(memory), [self._n_envs * self.results.size])
        return results.reshape(self._n_envs, -1), actions.reshape(self._n_envs, -1)


def _inside(space: Space, *leading: int) -> Field:
    low, high = space.bounds
    return Field((*leading, *space.shape), space.dtype, np.clip(np.zeros_like(low), low, high))


def _true(space: Space, *leading: int) -> Field:
    return Field((*leading, *space.shape), space.dtype, True)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
