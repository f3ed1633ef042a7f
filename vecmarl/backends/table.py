"""How results and actions lie in memory: one record for each environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl.backends.spec import Space, Spec, flags, reals
from vecmarl.core.trees import Tree, at, leaves, map_leaves

_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Field:
    shape: tuple[int, ...]
    dtype: str
    blank: Any = 0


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

    def arrays(self, memory: bytearray | memoryview) -> Tree:
        """`[E, ...]` views of the records in `memory`, nested as the fields are."""
        records = np.frombuffer(memory, np.uint8).reshape(-1, self.size)

        def view(field: Field) -> np.ndarray:
            entries = records[:, self._offsets[field] :].view(field.dtype)
            return entries[:, : int(np.prod(field.shape))].reshape(len(records), *field.shape)

        return map_leaves(view, self._fields)

    def blank(self) -> bytearray:
        """The record of an environment that has reported nothing yet."""
        record = bytearray(self.size)
        arrays = self.arrays(record)
        for path, field in leaves(self._fields):
            at(arrays, path)[...] = field.blank
        return record


class Tables:
    """The results of all environments, and after them their actions."""

    def __init__(self, spec: Spec, n_envs: int) -> None:
        def of_agents(spaces: Tree, make: Any) -> Tree:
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
        self._border = n_envs * self.results.size
        self.size = self._border + n_envs * self.actions.size

    def split(self, memory: memoryview) -> tuple[memoryview, memoryview]:
        """The part for results and the part for actions."""
        return memory[: self._border], memory[self._border : self.size]


def _inside(space: Space, *leading: int) -> Field:
    low, high = space.bounds
    return Field((*leading, *space.shape), space.dtype, np.clip(np.zeros_like(low), low, high))


def _true(space: Space, *leading: int) -> Field:
    return Field((*leading, *space.shape), space.dtype, True)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
