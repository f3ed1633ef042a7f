"""Per-episode options: what `reset_all(options=...)` may set."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

from vecmarl.core.errors import unknown_name
from vecmarl.core.masks import as_tensor, is_integer


@dataclass(frozen=True)
class Option:
    """A number that each environment holds from one episode to the next.

    It is int64 if `default` is an int, else float32. The default may lie outside `low..high`,
    to stand for "not chosen". `key` and `when` are those of a simulator's other fields.
    """

    default: float
    low: float = -math.inf
    high: float = math.inf
    _: KW_ONLY
    key: str | None = None
    when: bool = True

    @property
    def _dtype(self) -> torch.dtype:
        return torch.int64 if isinstance(self.default, int) else torch.float32

    def _allows(self, values: Tensor) -> Tensor:
        return ((values >= self.low) & (values <= self.high) & values.isfinite()) | (
            values == self.default
        )


def default_options(
    declared: Mapping[str, Option], n_envs: int, device: torch.device
) -> dict[str, Tensor]:
    return {
        name: torch.full((n_envs,), option.default, dtype=option._dtype, device=device)
        for name, option in declared.items()
    }


def check_options(
    given: object, declared: Mapping[str, Option], mask: Tensor, validate: bool
) -> dict[str, Tensor]:
    """One value for each row, on the mask's device. Values of masked-out rows are not judged."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"options must be a dict of names to values, got {given!r:.80}")
    checked = {}
    for name, value in given.items():
        if name not in declared:
            raise ValueError(unknown_name("option", name, declared))
        option = declared[name]
        values = as_tensor(f"option {name!r}", value)
        whole = option._dtype == torch.int64
        if not is_integer(values) and (whole or not values.is_floating_point()):
            kind = "integers" if whole else "numbers"
            raise TypeError(f"option {name!r} takes {kind}, got {values.dtype}")
        if values.shape not in ((), mask.shape):
            raise ValueError(
                f"option {name!r} takes one value or {len(mask)}, got shape {tuple(values.shape)}"
            )
        values = values.to(mask.device, option._dtype).expand(mask.shape)
        allowed = option._allows(values)
        if validate and not mask.is_meta and (mask & ~allowed).any():
            env = int((mask & ~allowed).nonzero()[0])
            raise ValueError(
                f"option {name!r} must be in {option.low}..{option.high}, "
                f"got {values[env].item():g} for environment {env}"
            )
        checked[name] = torch.where(allowed, values, option.default)
    return checked
