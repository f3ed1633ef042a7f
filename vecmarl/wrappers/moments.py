"""Running means and variances, in float64 whatever the samples are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.errors import check_shape
from vecmarl.core.masks import as_tensor

_EPSILON = 1e-8


class Moments:
    """Of all the samples so far."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.variance = np.zeros(()), np.zeros(shape), np.ones(shape)

    def add(self, samples: Tensor) -> None:
        if not len(samples):
            return
        # About the first sample, so that equal samples have a variance of exactly 0.
        centred = _widened(samples)
        first = centred[0].clone()
        mean = centred.sub_(first).mean(0)
        found = first, mean, centred.sub_(mean).square_().mean(0)
        origin, offset, variance = (part.cpu().numpy() for part in found)
        if not np.isfinite(variance).all():  # one NaN would spoil them for good
            wide = _widened(samples)
            finite = wide.square().isfinite()
            if not finite.all():  # an entry that is never finite keeps the mean that it has
                wide = wide.where(finite.any(0), wide.new_tensor(self.mean))
                self.add(wide[wide.square().isfinite().reshape(len(wide), -1).all(1)])
            return
        self.count = self.count + len(samples)
        share, gap = len(samples) / self.count, origin + offset - self.mean
        self.mean = self.mean + share * gap
        self.variance = (1 - share) * (self.variance + share * gap**2) + share * variance

    def scaled(self, values: Tensor, clip: float, centres: bool = True) -> Tensor:
        """float32. Where the samples have no spread yet, nothing is divided."""
        scale = np.where(self.variance > 0, (self.variance + _EPSILON) ** -0.5, 1)
        wide = _widened(values)
        mean, factor = torch.from_numpy(np.array([self.mean * centres, scale])).to(wide.device)
        return wide.sub_(mean).mul_(factor).float().clamp_(-clip, clip).to(values.device)


def written(moments: Mapping[str, Moments]) -> dict[str, Tensor]:
    return {
        f"{name}.{part}": torch.tensor(values)
        for name, each in moments.items()
        for part, values in vars(each).items()
    }


def read(given: Any, like: Mapping[str, Moments]) -> dict[str, Moments]:
    """The inverse of `written`, checked."""
    expected = written(like)
    if not isinstance(given, Mapping) or given.keys() != expected.keys():
        got = list(given) if isinstance(given, Mapping) else given
        raise ValueError(f"the statistics must have the keys {list(expected)}, got {got!r:.400}")
    moments = {name: Moments(()) for name in like}
    for key, ours in expected.items():
        name, _, part = key.rpartition(".")
        values = as_tensor(key, given[key]).cpu().double()
        check_shape(key, values, ours.shape)
        if not values.isfinite().all() or (part != "mean" and (values < 0).any()):
            raise ValueError(f"{key} holds a value that no statistic has")
        setattr(moments[name], part, values.numpy().copy())
    return moments


def _widened(values: Tensor) -> Tensor:
    """A copy. Apple's GPUs have no float64."""
    return (values.cpu() if values.is_mps else values).to(torch.float64, copy=True)
