"""Finished episodes, and the tally that finds them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.masks import select
from vecmarl.core.metrics import metric_name
from vecmarl.core.reports import EVENTS, STRUCTURAL
from vecmarl.core.trees import Info, at, leaves

NO_METRICS = {*STRUCTURAL, *EVENTS}
_FAULTS = ("invalid_action", "failed")  # printed only if there are any


@dataclass(frozen=True, eq=False)
class Episodes:
    """`N` whole episodes. Printed, it shows means with standard errors, for each group of agents.

    Attributes:
        returns: `[N, A]`, undiscounted.
        lengths: `[N]`.
        metrics: by name, `[N, ...]` of each episode's last `info`, or its total if `summed`.
        acted: `[N, A]`, whether the agent ever had to act. The printed means leave out the others.
    """

    returns: Tensor
    lengths: Tensor
    metrics: dict[str, Tensor]
    acted: Tensor = field(default_factory=lambda: torch.tensor(True))
    _groups: Mapping[str, Any] = field(default_factory=lambda: {"": slice(None)})  # their columns
    _printed: Iterable[str] = ()

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        named = [("return", self.returns), ("length", self.lengths)]
        named += [(name, self.metrics[name]) for name in self._printed]
        rows = [row for pair in named for row in self._by_episode(*pair) if len(row[1])]
        width = max((len(name) for name, _ in rows), default=0)
        lines = [f"{name:<{width}}  {_mean_and_error(values)}" for name, values in rows]
        return "\n".join([f"{len(self):,} episode{'s' * (len(self) != 1)}", *lines])

    def _by_episode(self, name: str, values: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Values by agent become each group's mean, in the episodes where some of it acted."""
        values = values.cpu().double()
        if values.ndim == 1:
            yield name, values
            return
        for group, columns in self._groups.items():
            acted = self.acted.cpu().expand_as(values)[:, columns]
            means = values[:, columns].where(acted, 0).sum(1) / acted.sum(1)
            yield name if len(self._groups) == 1 else f"{name}/{group}", means[acted.any(1)]


def _mean_and_error(values: Tensor) -> str:
    error = float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    mean = float(values.mean())
    if not 1e-6 * abs(mean) < error < math.inf:  # less is float32's rounding
        return f"{mean:,.6g}"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"


class Tally:
    """Each row's episode so far, and those that have been filed."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._env, self._internals, device = env, Internals(env), env.info.device
        self.returns = torch.zeros(env.number, len(env.info.agents), device=device)
        self.lengths = torch.zeros(env.number, dtype=torch.int64, device=device)
        self._acted = torch.zeros_like(self.returns, dtype=torch.bool)
        self._totals = {
            name: torch.zeros(env.number, *metric.shape, device=device)
            for name, metric in env.info.metrics.items()
            if metric.summed
        }
        self._filed: list[tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]] = []

    # Nothing is changed in place, so a tally outlives `torch.inference_mode`.

    def clear(self, mask: Tensor) -> None:
        self.returns = self.returns.masked_fill(mask[:, None], 0)
        self.lengths = self.lengths.masked_fill(mask, 0)
        self._acted = self._acted & ~mask[:, None]
        self._totals = {n: select(~mask, v, v.new_zeros(())) for n, v in self._totals.items()}

    def count_actors(self, info: Info) -> None:
        """Before a step, after which `info` may be rewritten."""
        self._acted = self._acted | info["agent_mask"]

    def count(self, reward: Tensor, info: Info) -> None:
        self.returns = self.returns + self._internals.unscaled(reward)
        self.lengths = self.lengths + 1
        self._totals = {n: total + at(info, (*n.split("/"),)) for n, total in self._totals.items()}

    def file(self, rows: Tensor, info: Info) -> None:
        shown = {metric_name(path): v for path, v in leaves(info) if path[0] not in NO_METRICS}
        metrics = {name: values[rows] for name, values in (shown | self._totals).items()}
        self._filed.append((self.returns[rows], self.lengths[rows], self._acted[rows], metrics))

    def forget(self) -> None:
        self._filed = []

    def take(self, info: Info, order: Tensor | slice = slice(None)) -> Episodes:
        """Those filed since the last time. The latest `info` names the metrics."""
        self.file(self.lengths[:0], info)
        (*columns, metrics), self._filed = zip(*self._filed), []
        # A pool's metric exists from its first report on.
        joined = {
            name: torch.cat(
                [
                    part[name] if name in part else like.new_zeros(len(filed), *like.shape[1:])
                    for part, filed in zip(metrics, columns[0])
                ]
            )[order]
            for name, like in metrics[-1].items()
        }
        returns, lengths, acted = (torch.cat(parts)[order] for parts in columns)
        mdp = self._env.info
        known, groups = mdp.metrics.learn(info), mdp.groups.items()
        numbers = [name for name in joined if len(known[name].shape) == known[name].per_agent]
        printed = [name for name in numbers if name not in _FAULTS or joined[name].any()]
        teams = {group: list(map(mdp.agents.index, agents)) for group, agents in groups}
        return Episodes(returns, lengths, joined, acted, teams, printed)
