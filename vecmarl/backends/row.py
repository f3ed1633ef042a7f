"""One environment's record in shared memory, as its backend reads and writes it."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vecmarl.backends.spec import Space, Spec
from vecmarl.backends.values import as_numbers, widened, writer
from vecmarl.core.reports import EVENTS, RESERVED
from vecmarl.core.trees import Path, Tree, leaves, map_leaves


class Row:
    """Agents are numbered as in `spec.agents`. What a step does not write stays as it was.

    observe: for each agent, a function that takes its observation and checks its shape.
    action: for each agent, a function that returns a copy of its action.
    info: views of the entries that are always there.
    extras: the other numbers to report from this call, by their path in `info`.
    owners: for those of them that come by agent, the agents that reported them.
    other_obs, other_info: what is no tensor. The first is by agent.
    verbatim: the fields of a `Verbatim`, where the spec has one.
    has_masks: whether `allow` was ever called.
    """

    def __init__(self, spec: Spec, results: Tree, actions: Tree, env: int) -> None:
        results, actions = map_leaves(lambda array: array[env, ...], (results, actions))
        self._spec = spec
        self.reward: np.ndarray = results["reward"]
        self.info: dict[str, Tree] = results["info"]
        self.extras: dict[Path, np.ndarray] = {}
        self.owners: dict[Path, list[int]] = {}
        self.other_obs: dict[Any, Any] = {}
        self.other_info: dict[Any, Any] = {}
        self.verbatim: tuple[float, bool, dict[Any, Any]] = 0.0, False, {}
        self.has_masks = False
        self._ignores_masks = self._has_additive_masks = False
        self._events = [self.reward, *(self.info[name] for name in EVENTS if name in self.info)]
        self._action_spaces = self._by_agent(spec.action, index=False)
        self._masks = self._by_agent(self.info.get("action_mask", {}))
        self.observe = list(map(self._observer, spec.agents, self._by_agent(results["obs"])))
        self.action = list(map(_reader, self._by_agent(actions), self._action_spaces))

    def writers(self, observations: Tree) -> list[Callable[[Any], None]]:
        """Each agent's function that writes to `observations`."""
        return [
            writer(views, f"{agent}'s obs")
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
            _allow_all(self._masks[agent])

    def report(self, info: Mapping[Any, Any], agent: int | None = None) -> None:
        """Notes all of `info`, and its numbers along an agent axis if an agent is given."""
        if rest := self._sort(info, agent, ()):
            self.other_info.update(rest if agent is None else {self._spec.agents[agent]: rest})

    def _sort(self, info: Mapping[Any, Any], agent: int | None, path: Path) -> dict[Any, Any]:
        """Notes the numbers, and returns the rest."""
        rest = {}
        for key, value in info.items():
            if not path and key == "action_mask" and self.has_masks and not self._ignores_masks:
                continue
            is_taken = not path and (key in RESERVED or key in self.info)
            if is_taken or (type(key) is not str and str(key) != key and str(key) in info):
                rest[key] = value
            elif isinstance(value, Mapping) and value:
                if inner := self._sort(value, agent, (*path, str(key))):
                    rest[key] = inner
            elif not self._note((*path, str(key)), as_numbers(value), agent):
                rest[key] = value
        return rest

    def _note(self, path: Path, array: np.ndarray | None, agent: int | None) -> bool:
        if array is None:
            return False
        team = self.extras.get(path)
        if agent is None:
            return self.extras.setdefault(path, array) is array
        if team is None:
            team = np.zeros((len(self.reward), *array.shape), array.dtype)
        if team.shape[1:] != array.shape or (team := widened(team, array)) is None:
            return False
        team[agent], self.extras[path] = array, team
        self.owners.setdefault(path, []).append(agent)
        return True

    def _observer(self, agent: str, views: Tree) -> Callable[[Any], None]:
        write = writer(views, f"{agent}'s obs")
        if isinstance(views, np.ndarray):
            return write

        def observe(obs: Any) -> None:
            if (rest := write(obs)) is None:
                self.other_obs.pop(agent, None)
            else:
                self.other_obs[agent] = rest

        return observe

    def _allow(self, views: Tree, action: Tree, mask: Any) -> None:
        if isinstance(views, (dict, tuple)):
            self._allow_parts(views, action, mask)
            return
        flat = np.hstack(mask) if isinstance(mask, (tuple, list)) else np.ravel(mask)
        # One that is added to logits is all zeros where everything is legal.
        self._has_additive_masks |= flat.dtype.kind == "f" and bool((flat < 0).any())
        if self._has_additive_masks or flat.shape != views.shape:
            cure = f"expected {views.size} entries, which are 1 where legal and else 0"
            kind = (
                "with negative values" if flat.shape == views.shape else f"of {flat.size} entries"
            )
            warnings.warn(f"an action mask {kind} is ignored: {cure}", stacklevel=1)
            self._ignores_masks = True
            views.fill(True)
            return
        self.has_masks = True
        views[...] = flat
        start = 0
        for size in next(space.branches for _, space in leaves(action) if space.branches):
            if not views[start : start + size].any():
                views[start] = True
            start += size

    def _allow_parts(self, views: Any, action: Tree, mask: Any) -> None:
        parts = views if isinstance(views, dict) else dict(enumerate(views))
        if isinstance(mask, tuple) and isinstance(views, tuple):
            mask = dict(enumerate(mask))
        if not isinstance(mask, Mapping):  # the mask of each discrete part that it fits
            mask = {key: mask for key, part in parts.items() if not _is_empty(part)}
        for key, part in parts.items():
            if mask.get(key) is None:
                _allow_all(part)
            else:
                self._allow(part, action[key], mask[key])
        unused = (given for key, given in mask.items() if _is_empty(parts.get(key, {})))
        self._ignores_masks |= any(given is not None for given in unused)

    def _by_agent(self, tree: Tree, index: bool = True) -> list[Tree]:
        spec, parts = self._spec, {}

        def pick(part: Tree, place: int) -> Tree:
            return map_leaves(lambda array: array[place, ...], part) if index else part

        for group, team in spec.groups.items() if spec.by_group else [("", spec.agents)]:
            part = tree.get(group, {}) if spec.by_group else tree
            parts.update({agent: pick(part, place) for place, agent in enumerate(team)})
        return [parts[agent] for agent in spec.agents]


def action_mask_in(obs: Any, info: Mapping[str, Any]) -> Any:
    """An agent's mask, from either of the places where Gymnasium and PettingZoo put it."""
    if isinstance(obs, Mapping) and "action_mask" in obs:
        return obs["action_mask"]
    return info.get("action_mask")


def _allow_all(views: Tree) -> None:
    for _, view in leaves(views):
        view.fill(True)


def _is_empty(views: Tree) -> bool:
    return isinstance(views, dict) and not views


def _reader(views: Tree, space: Tree) -> Callable[[], Any]:
    if isinstance(space, Space):
        return views.item if space.kind == "Discrete" else views.copy
    readers = map_leaves(_reader, views, space)
    return lambda: map_leaves(lambda read: read(), readers)
