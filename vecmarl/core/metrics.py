"""What `info` holds: declared where an environment can say so, and else inferred here."""

import math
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

    def __init__(self, declared: Mapping[str, Metric], n_agents: int) -> None:
        self._inner = declared if isinstance(declared, Metrics) else None
        self._own = {} if self._inner is not None else dict(declared)
        self.declared = set(self._own)
        self._n_agents = n_agents
        self.hidden: tuple[str, ...] = ()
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

    def add(self, declared: Mapping[str, Metric]) -> None:
        self._own.update(declared)

    def bytes_per_env(self, counts: Callable[[str], bool]) -> int:
        """Of the entries whose outermost key `counts`."""
        chosen = (metric for name, metric in self.items() if counts(name.partition("/")[0]))
        return sum(math.prod(metric.shape) * metric.dtype.itemsize for metric in chosen)

    def learn(self, info: Tree, shared: Set[Path] | None = None) -> dict[str, Metric]:
        """All entries, after taking new ones with `A` values on their second axis to be by agent.

        A pool says which of its entries are `shared`, and has all of them looked at again.
        """
        self.probe, known = None, self._known(probe=False)
        for path, values in leaves(info):
            name, shape = metric_name(path), tuple(values.shape[1:])
            old = None if shared is not None else known.get(name)
            if old is None or old.shape != shape:
                by_agent = shape[:1] == (self._n_agents,) and path[0] != "global_state"
                by_agent = by_agent and path not in (shared or ())
                known[name] = self._own[name] = Metric(shape, values.dtype, per_agent=by_agent)
        return known

    def _known(self, probe: bool) -> dict[str, Metric]:
        if probe and self.probe and (show := self.probe()):
            show()
        inner = {} if self._inner is None else self._inner._known(probe)
        return {**{k: v for k, v in inner.items() if not k.startswith(self.hidden)}, **self._own}
