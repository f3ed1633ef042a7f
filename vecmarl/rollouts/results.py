"""Finished episodes, and the tally that finds them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.metrics import metric_name
from vecmarl.core.reports import EVENTS, STRUCTURAL
from vecmarl.core.trees import leaves

_NO_METRICS = {*STRUCTURAL, *EVENTS, "failed"}


@dataclass(frozen=True, eq=False)
class Episodes:
    """`N` whole episodes. Printed, it shows means over episodes and agents, with standard errors.

    Attributes:
        returns: `[N, A]`, undiscounted.
        lengths: `[N]`.
        metrics: by name, `[N, ...]` of each episode's last `info`.
    """

    returns: Tensor
    lengths: Tensor
    metrics: dict[str, Tensor]
    _printed: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        rows = [("return", self.returns), ("length", self.lengths)]
        rows += [(name, self.metrics[name]) for name in self._printed]
        width = max(len(name) for name, _ in rows)
        lines = [f"{name:<{width}}  {_mean_and_error(values)}" for name, values in rows if self]
        return "\n".join([f"{len(self):,} episode{'s' * (len(self) != 1)}", *lines])


def _mean_and_error(values: Tensor) -> str:
    by_episode = values.cpu().double().reshape(len(values), -1).mean(1)
    error = float(by_episode.std()) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    mean = float(by_episode.mean())
    if not 1e-6 * abs(mean) < error < math.inf:  # less is float32's rounding
        return f"{mean:,.6g}"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"


class Tally:
    """Each row's episode so far, and those that have been filed."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._env, device = env, env.info.device
        self.returns = torch.zeros(env.number, len(env.info.agents), device=device)
        self.lengths = torch.zeros(env.number, dtype=torch.int64, device=device)
        self._filed: list[tuple[Tensor, Tensor, dict[str, Tensor]]] = []

    # Nothing is changed in place, so a tally outlives `torch.inference_mode`.

    def clear(self, mask: Tensor) -> None:
        self.returns = self.returns.masked_fill(mask[:, None], 0)
        self.lengths = self.lengths.masked_fill(mask, 0)

    def count(self, reward: Tensor) -> None:
        self.returns, self.lengths = self.returns + reward, self.lengths + 1

    def file(self, rows: Tensor, info: Info) -> None:
        parts = (part for part in leaves(info) if part[0][0] not in _NO_METRICS)
        metrics = {metric_name(path): values[rows] for path, values in parts}
        self._filed.append((self.returns[rows], self.lengths[rows], metrics))

    def forget(self) -> None:
        self._filed = []

    def take(self, info: Info, order: Tensor | slice = slice(None)) -> Episodes:
        """Those filed since the last time. The latest `info` names the metrics."""
        self.file(self.lengths[:0], info)
        (returns, lengths, metrics), self._filed = zip(*self._filed), []
        # A pool's metric exists from its first report on.
        joined = {
            name: torch.cat(
                [
                    part[name] if name in part else like.new_zeros(len(counts), *like.shape[1:])
                    for part, counts in zip(metrics, lengths)
                ]
            )[order]
            for name, like in metrics[-1].items()
        }
        known = self._env.info.metrics.learn(info)
        numbers = [name for name in joined if len(known[name].shape) == known[name].per_agent]
        printed = tuple(name for name in numbers if name != "invalid_action")
        return Episodes(torch.cat(returns)[order], torch.cat(lengths)[order], joined, printed)
