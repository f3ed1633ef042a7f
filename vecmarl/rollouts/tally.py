"""The sums of the episodes under way, and the files of those that have ended."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.metrics import metric_name
from vecmarl.core.reports import EVENTS, STRUCTURAL
from vecmarl.core.trees import Info, Tree, at, leaves, map_leaves
from vecmarl.rollouts.results import Episodes

NO_METRICS = {*STRUCTURAL, *EVENTS}
_FAULTS = ("invalid_action", "failed")  # printed only if there are any


class Tally:
    """It reads no value until the episodes are asked for."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._internals, self._mdp, device = Internals(env), env.info, env.info.device
        self.returns = torch.zeros(env.number, len(env.info.agents), device=device)
        self.lengths = torch.zeros(env.number, dtype=torch.int64, device=device)
        self._acted = torch.zeros_like(self.returns, dtype=torch.bool)
        self._totals = {
            name: torch.zeros(env.number, *metric.shape, device=device)
            for name, metric in env.info.metrics.items()
            if metric.summed
        }
        own = {"returns": self.returns, "lengths": self.lengths, "acted": self._acted}
        self.running: dict[str, Tree] = {**own, "metrics": self._totals}
        self._filed: list[dict[str, Tree]] = []

    def clear(self, mask: Tensor) -> None:
        for _, values in leaves(self.running):
            values.masked_fill_(mask.view(-1, *[1] * (values.ndim - 1)), 0)

    def count_actors(self, info: Info) -> None:
        """Before a step, after which `info` may be rewritten."""
        self._acted |= info["agent_mask"]

    def count(self, reward: Tensor, info: Info) -> None:
        self.returns += self._internals.unscaled(reward)
        self.lengths += 1
        for name, total in self._totals.items():
            total += at(info, (*name.split("/"),))

    def file(self, rows: Tensor, info: Info, counts: Tensor) -> None:
        """Of those rows, only the ones that `counts` flags will be among the episodes."""
        shown = {metric_name(path): v for path, v in leaves(info) if path[0] not in NO_METRICS}
        everything = {**self.running, "metrics": shown | self._totals, "counts": counts}
        self._filed.append(map_leaves(lambda values: values[rows], everything))

    def forget(self) -> None:
        self._filed = []

    def take(self, info: Info, order: Tensor | slice = slice(None)) -> Callable[[], Episodes]:
        """What reads those filed since the last time. The latest `info` names the metrics."""
        self.file(self.lengths[:0], info, self._acted[:, 0])
        filed, self._filed = self._filed, []
        for name, like in filed[-1]["metrics"].items():  # a pool's exist from their first report
            for each in filed:
                if name not in each["metrics"]:
                    each["metrics"][name] = like.new_zeros(len(each["counts"]), *like.shape[1:])
        columns = map_leaves(lambda *parts: torch.cat(parts), filed[-1], *filed[:-1])
        known, agents = self._mdp.metrics.learn(info), self._mdp.agents
        numbers = [n for n in columns["metrics"] if len(known[n].shape) == known[n].per_agent]
        teams = {group: list(map(agents.index, own)) for group, own in self._mdp.groups.items()}
        return partial(_episodes, columns, order, teams, numbers)


def _episodes(
    columns: dict[str, Tree], order: Tensor | slice, teams: dict[str, list[int]], numbers: list[str]
) -> Episodes:
    rows = columns["counts"].nonzero()[:, 0][order]
    own = map_leaves(lambda values: values[rows], columns)
    printed = [name for name in numbers if name not in _FAULTS or own["metrics"][name].any()]
    return Episodes(own["returns"], own["lengths"], own["metrics"], own["acted"], teams, printed)
