"""What `info` holds: declared where an environment can say so, and else inferred here."""

from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from vecmarl.core.fields import Metric
from vecmarl.core.trees import Path, Tree, leaves


def metric_name(path: Path) -> str:
    return "/".join(map(str, path))


class Metrics(Mapping[str, Metric]):
    """By name, with "/" between the keys of nested entries.

    grows: whether entries appear, and change type, as the environment plays.
    """

    def __init__(self, declared: Mapping[str, Metric], n_agents: int, shared: Set[str]) -> None:
        self._inner = declared if isinstance(declared, Metrics) else None
        self._own = {} if self._inner is not None else dict(declared)
        self.is_declared = bool(self._own)
        self._n_agents, self._shared = n_agents, {"global_state", *shared}
        self.grows: bool = getattr(declared, "grows", False)
        # Gives a function that makes the environment show its `info`, until that has happened.
        self.probe: Callable[[], Callable[[], object] | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "probe": None}

    def __getitem__(self, name: str) -> Metric:
        return self._known(probe=True)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known(probe=True))

    def __len__(self) -> int:
        return len(self._known(probe=True))

    def __repr__(self) -> str:
        return repr(dict(self))

    def add(self, declared: Mapping[str, Any]) -> None:
        self._own.update(declared)

    def learn(self, info: Tree, shared: Set[Path] | None = None) -> dict[str, Metric]:
        """All entries, after taking new ones with `A` values on their second axis to be by agent.

        A pool says which of its entries are `shared`, and has all of them looked at again.
        """
        self.probe, known = None, self._known(probe=False)
        for path, values in leaves(info):
            if shared is not None or metric_name(path) not in known:
                by_agent = values.shape[1:2] == (self._n_agents,) and path[0] not in self._shared
                by_agent = by_agent and path not in (shared or ())
                metric = Metric(tuple(values.shape[1:]), values.dtype, per_agent=by_agent)
                known[metric_name(path)] = self._own[metric_name(path)] = metric
        return known

    def _known(self, probe: bool) -> dict[str, Metric]:
        if probe and self.probe and (show := self.probe()):
            show()
        return {**({} if self._inner is None else self._inner._known(probe)), **self._own}
