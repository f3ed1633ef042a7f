"""Per-episode options: what `reset_all(options=...)` may set."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from vecmarl.core.errors import check_sizes, unknown_name
from vecmarl.core.masks import as_tensor, is_integer, select


@dataclass(frozen=True, eq=False)
class Option:
    """Numbers that each environment holds from one episode to the next, and shows in `info`.

    They are int64 if `default` is whole, else float32. The default may lie outside `low..high`,
    to stand for "not chosen". All three broadcast to `shape`. `key` and `when` are those of a
    simulator's other fields.
    """

    default: ArrayLike
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    _: KW_ONLY
    shape: Any = ()  # a number or a tuple, and kept as a tuple
    key: str | None = None
    when: bool = True
    _dtype: torch.dtype = field(init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self)["shape"] = shape = check_sizes("an option's size", self.shape)
        for name in ("default", "low", "high"):
            values = np.asarray(getattr(self, name))
            if values.dtype.kind not in "biuf":
                raise TypeError(f"an Option's {name} must be a number, got {values.tolist()!r:.80}")
            try:
                np.broadcast_to(values, shape)
            except ValueError:
                raise ValueError(
                    f"an Option of shape {shape} cannot have the {name} {values.tolist()!r:.80}: "
                    f"give it shape={values.shape}"
                ) from None
            vars(self)[name] = values.tolist()
        is_whole = np.asarray(self.default).dtype.kind != "f"
        vars(self)["_dtype"] = torch.int64 if is_whole else torch.float32

    def _like(self, name: str, values: Tensor) -> Any:
        """A single number stays one, so that no copy goes to the device."""
        if not isinstance(own := getattr(self, name), list):
            return own
        dtype = values.dtype if name == "default" or values.is_floating_point() else None
        return torch.tensor(own, dtype=dtype, device=values.device)

    def _allows(self, values: Tensor) -> Tensor:
        low, high, default = (self._like(name, values) for name in ("low", "high", "default"))
        is_default = (values == default) | ((values != values) & (default != default))
        return ((values >= low) & (values <= high) & values.isfinite()) | is_default


def default_options(
    declared: Mapping[str, Option], n_envs: int, device: torch.device
) -> dict[str, Tensor]:
    return {
        name: torch.tensor(option.default, dtype=option._dtype, device=device)
        .expand(n_envs, *option.shape)
        .clone(memory_format=torch.contiguous_format)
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
        if values.dtype == torch.bool and np.asarray(option.default).dtype == bool:
            values = values.long()
        if not is_integer(values) and (whole or not values.is_floating_point()):
            kind = "integers" if whole else "numbers"
            raise TypeError(f"option {name!r} takes {kind}, got {values.dtype}")
        shapes = (), option.shape, (len(mask), *option.shape)
        if values.shape not in shapes:
            one = f"a value of shape {option.shape}" if option.shape else "one value"
            raise ValueError(
                f"option {name!r} takes {one} or {len(mask)}, got shape {tuple(values.shape)}"
            )
        values = values.to(mask.device, option._dtype).expand(shapes[-1])
        allowed = option._allows(values)
        if validate and not mask.is_meta and (bad := select(mask, ~allowed, allowed & False)).any():
            place = tuple(bad.nonzero()[0].tolist())
            raise ValueError(
                f"option {name!r} must be in {option.low}..{option.high}, "
                f"got {values[place].item():g} for environment {place[0]}"
            )
        checked[name] = torch.where(allowed, values, option._like("default", values))
    return checked
