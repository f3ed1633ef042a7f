"""One environment's record in shared memory, as its backend reads and writes it."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vecmarl.backends.spec import Space, Spec
from vecmarl.backends.table import EVENTS
from vecmarl.core.trees import Path, Tree, label, leaves, map_leaves

# Names in `info` that mean something to the interface, which an environment's own must not take.
_RESERVED = {"action_mask", "agent_mask", "invalid_action", "truncated", "failed", *EVENTS}


class Row:
    """Agents are numbered as in `spec.agents`. What a step does not write stays as it was.

    observe: for each agent, a function that takes its observation and checks its shape.
    action: for each agent, a function that returns a copy of its action.
    info: views of the entries that are always there.
    extras: the other numbers to report from this call, by their path in `info`.
    has_masks: whether `allow` was ever called.
    """

    def __init__(self, spec: Spec, results: Tree, actions: Tree, env: int) -> None:
        results, actions = map_leaves(lambda array: array[env, ...], (results, actions))
        self._spec = spec
        self.reward: np.ndarray = results["reward"]
        self.info: dict[str, Tree] = results["info"]
        self.extras: dict[Path, np.ndarray] = {}
        self.has_masks = False
        self._events = [self.reward, *(self.info[name] for name in EVENTS if name in self.info)]
        self._action_spaces = self._by_agent(spec.action, index=False)
        self._masks = self._by_agent(self.info.get("action_mask", {}))
        self.observe = self.writers(results["obs"])
        self.action = list(map(_reader, self._by_agent(actions), self._action_spaces))

    def writers(self, observations: Tree) -> list[Callable[[Any], None]]:
        """Each agent's function that writes to `observations`."""
        return [
            _writer(views, (), f"{agent}'s obs")
            for agent, views in zip(self._spec.agents, self._by_agent(observations))
        ]

    def clear_events(self) -> None:
        for view in self._events:
            view.fill(0)

    def allow(self, agent: int, mask: Any) -> None:
        """Sets an action mask: nested as the action is, or flat. `None` allows everything."""
        if mask is not None:
            self._allow(self._masks[agent], self._action_spaces[agent], mask)
        elif self.has_masks:
            for _, view in leaves(self._masks[agent]):
                view.fill(True)

    def report(self, info: Mapping[Any, Any], agent: int | None = None, path: Path = ()) -> None:
        """Notes the numbers and numeric arrays in `info`, along an agent axis if one is given."""
        for key, value in info.items():
            if not path and (key in _RESERVED or key in self.info):
                continue
            if isinstance(value, Mapping):
                self.report(value, agent, (*path, str(key)))
            elif isinstance(value, (int, float, np.generic, np.ndarray)):
                array = np.asarray(value)
                if array.dtype.kind in "biuf":
                    self._note((*path, str(key)), array, agent)

    def _note(self, path: Path, array: np.ndarray, agent: int | None) -> None:
        if agent is not None:
            team = self.extras.get(path)
            if team is None:
                team = np.zeros((len(self.reward), *array.shape), array.dtype)
            elif team.shape[1:] != array.shape:
                warnings.warn(f"agents differ in the shape of {label('info', path)}", stacklevel=1)
                return
            team = team.astype(np.promote_types(team.dtype, array.dtype), copy=False)
            team[agent] = array
            array = team
        self.extras[path] = array

    def _allow(self, views: Tree, action: Tree, mask: Any) -> None:
        if isinstance(views, (dict, tuple)):
            for key in views if isinstance(views, dict) else range(len(views)):
                # A bare array is the mask of each discrete part that it fits.
                part = mask.get(key) if isinstance(mask, Mapping) else mask
                part = mask[key] if isinstance(mask, tuple) and isinstance(key, int) else part
                if part is not None:
                    self._allow(views[key], action[key], part)
            return
        flat = np.hstack(mask) if isinstance(mask, (tuple, list)) else np.ravel(mask)
        if flat.shape != views.shape:
            message = f"an action mask of {flat.size} entries is ignored: expected {views.size}"
            warnings.warn(message, stacklevel=1)
            return
        self.has_masks = True
        views[...] = flat
        start = 0
        for size in next(space.branches for _, space in leaves(action) if space.branches):
            if not views[start : start + size].any():
                views[start] = True
            start += size

    def _by_agent(self, tree: Tree, index: bool = True) -> list[Tree]:
        spec, parts = self._spec, {}

        def pick(part: Tree, place: int) -> Tree:
            return map_leaves(lambda array: array[place, ...], part) if index else part

        for group, team in spec.groups.items() if spec.by_group else [("", spec.agents)]:
            part = tree.get(group, {}) if spec.by_group else tree
            parts.update({agent: pick(part, place) for place, agent in enumerate(team)})
        return [parts[agent] for agent in spec.agents]


def put(view: np.ndarray, value: Any, name: str) -> None:
    """Writes `value`, which numpy would otherwise broadcast or round without a word."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers, got {value!r:.80}")
    if array.shape != view.shape:
        raise ValueError(f"{name} has shape {array.shape}, but its space declares {view.shape}")
    view[...] = array
    if array.dtype != view.dtype and view.dtype.kind != "f" and not (view == array).all():
        raise ValueError(f"{name} does not fit the {view.dtype} of its space: {value!r:.80}")


def as_reward(value: Any) -> float:
    return float(value.item() if isinstance(value, np.ndarray) else value)


def _writer(views: Tree, path: Path, root: str) -> Callable[[Any], None]:
    name = label(root, path)
    if isinstance(views, np.ndarray):
        shape, dtype, ndarray = views.shape, views.dtype, np.ndarray

        def write_array(value: Any) -> None:
            if type(value) is ndarray and value.dtype is dtype and value.shape == shape:
                views[...] = value
            else:
                put(views, value, name)

        return write_array
    keys = list(views) if isinstance(views, dict) else range(len(views))
    parts = [(key, _writer(views[key], (*path, key), root)) for key in keys]

    def write_parts(value: Any) -> None:
        for key, write in parts:
            try:
                part = value[key]
            except (LookupError, TypeError):
                raise ValueError(f"{name} lacks the part {key!r} of its space") from None
            write(part)

    return write_parts


def _reader(views: Tree, space: Tree) -> Callable[[], Any]:
    if isinstance(space, Space):
        return views.item if space.kind == "Discrete" else views.copy
    readers = map_leaves(_reader, views, space)
    return lambda: map_leaves(lambda read: read(), readers)
