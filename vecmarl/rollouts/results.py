"""Finished episodes, and their means."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

_OWN_NAMES = ("episodes", "return", "length")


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

    def summary(self) -> dict[str, float]:
        """Numbers for a logger: `episodes`, and the means of `return`, `length` and each metric.

        Values by agent are an agent's mean, and with several groups also each group's, as in
        `return/enemy`. From two episodes on, `NAME_stderr` is the standard error of `NAME`.
        """
        found: dict[str, float] = {"episodes": len(self)}
        for name, values in self._rows(with_everyone=True):
            found[name] = float(values.mean())
            if len(values) > 1:
                found[f"{name}_stderr"] = _standard_error(values)
        return found

    def __repr__(self) -> str:
        rows = self._rows(with_everyone=False)
        width = max((len(name) for name, _ in rows), default=0)
        lines = [f"{name:<{width}}  {_mean_and_error(values)}" for name, values in rows]
        return "\n".join([f"{len(self):,} episode{'s' * (len(self) != 1)}", *lines])

    def _rows(self, with_everyone: bool) -> list[tuple[str, Tensor]]:
        named = [("return", self.returns), ("length", self.lengths)]
        named += [("metric/" * (n in _OWN_NAMES) + n, self.metrics[n]) for n in self._printed]
        teams = {f"/{group}": own for group, own in self._groups.items() if len(self._groups) > 1}
        teams = {"": slice(None), **teams} if with_everyone or not teams else teams
        return [row for pair in named for row in self._by_episode(*pair, teams) if len(row[1])]

    def _by_episode(
        self, name: str, values: Tensor, teams: Mapping[str, Any]
    ) -> Iterator[tuple[str, Tensor]]:
        """Values by agent become each group's mean, in the episodes where some of it acted."""
        values = values.cpu().double()
        if values.ndim == 1:
            yield name, values
            return
        for suffix, columns in teams.items():
            acted = self.acted.cpu().expand_as(values)[:, columns]
            means = values[:, columns].where(acted, 0).sum(1) / acted.sum(1)
            yield name + suffix, means[acted.any(1)]


def _standard_error(values: Tensor) -> float:
    return float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def _mean_and_error(values: Tensor) -> str:
    mean, error = float(values.mean()), _standard_error(values)
    if not 1e-6 * abs(mean) < error < math.inf:  # less is float32's rounding
        return f"{mean:,.6g}"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"
