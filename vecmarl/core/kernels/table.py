"""What a kernel's `config` and `row` hold, as one run of 64-bit words that is bound once."""

from collections.abc import Mapping, Set
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.kernels.mistakes import RECORD
from vecmarl.core.memory import zeros


class Owner(IntEnum):
    """Whose value it is, which says what picks the first axis of its tensor."""

    NUMBER = 0  # a number of `config`
    EVERYONE = 1  # an array of `config`
    ROW = 2
    THREAD = 3  # whichever row a thread is working on


class Holds(IntEnum):
    """Which real numbers a rule may store in it."""

    FINITE = 0
    INFINITY = 1  # as well
    ANYTHING = 2  # NaN too


class Column(NamedTuple):
    tensor: Tensor
    owner: Owner = Owner.ROW
    is_writable: bool = True
    holds: Holds = Holds.ANYTHING


class Slot(NamedTuple):
    """A number takes one word. A tensor takes its address, the size of a row, and its shape."""

    name: str
    offset: int
    owner: Owner
    dtype: str
    ndim: int
    is_writable: bool
    holds: Holds

    @property
    def title(self) -> str:
        if not self.name:
            return "a constant"
        return f"{'row' if self.owner >= Owner.ROW else 'config'}.{self.name}"

    @property
    def cannot_assign(self) -> str:
        if not self.is_writable:
            return f"{self.title} can only be read"
        if not self.ndim:
            return f"{self.title} takes a single number"
        return f"{self.title} takes an array of its shape. To fill it, use {self.title}[:] = ..."

    @property
    def cannot_hold(self) -> str:
        """With a `{}` for the number."""
        advice = ". If that is meant, declare it with fill=math.nan" if self.holds else ""
        return f"{self.title} cannot hold {{}}{advice}"


class Table:
    """Holds the values whose names are among `used`. Compiled code depends on `slots` alone.

    In `faults`, a row notes what it has raised.
    """

    def __init__(
        self, config: Mapping[str, Any], row: Mapping[str, Column], used: Set[str]
    ) -> None:
        first = next(iter(row.values())).tensor
        device = first.device
        self.faults = zeros([len(first), RECORD], torch.int64, device)
        entries = [(name, _shared(config[name])) for name in sorted(used & config.keys())]
        entries += [(name, row[name]) for name in sorted(used & row.keys())]
        entries.append(("_faults", Column(self.faults)))
        self.slots: list[Slot] = []
        size = 0
        for name, (tensor, owner, is_writable, holds) in entries:
            dtype = str(tensor.dtype).removeprefix("torch.")
            ndim = tensor.ndim - (owner >= Owner.ROW)
            self.slots.append(Slot(name, size, owner, dtype, ndim, is_writable, holds))
            size += 1 if owner == Owner.NUMBER else 2 + ndim
        self.faults_at = self.slots[-1].offset
        self.words = np.zeros(size, np.int64)
        self.address = self.words.ctypes.data
        self.values: dict[int, Any] = {}  # by offset
        self._by_name = {slot.name: slot for slot in self.slots}
        for slot, (_, column) in zip(self.slots, entries):
            tensor = column.tensor
            self._put(slot, tensor.item() if slot.owner == Owner.NUMBER else tensor.to(device))
            if slot.owner != Owner.NUMBER:
                own = tensor.shape[slot.owner >= Owner.ROW :]
                self.words[slot.offset + 1 : slot.offset + 2 + slot.ndim] = own.numel(), *own

    def bind(self, values: Mapping[str, Any]) -> None:
        """Replaces numbers, or tensors by contiguous ones of the same type and shape."""
        for name, value in values.items():
            if name in self._by_name:
                self._put(self._by_name[name], value)

    def shapes(self) -> dict[int, int]:
        """By offset, the words that are sizes."""
        tensors = [slot for slot in self.slots if slot.owner != Owner.NUMBER]
        offsets = [slot.offset + 1 + part for slot in tensors for part in range(1 + slot.ndim)]
        return {offset: int(self.words[offset]) for offset in offsets}

    def _put(self, slot: Slot, value: Any) -> None:
        start = slot.offset
        self.values[start] = value
        if slot.owner != Owner.NUMBER:
            self.words[start] = value.data_ptr()
        elif slot.dtype == "int64":
            self.words[start] = value
        else:
            self.words[start : start + 1].view(slot.dtype)[0] = value


def can_share(value: Any) -> bool:
    """Whether rules can read it: a number, or a regular array of them."""
    try:
        _shared(value)
    except (TypeError, ValueError):
        return False
    return True


def _shared(value: Any) -> Column:
    tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    owner = Owner.EVERYONE if tensor.ndim else Owner.NUMBER
    return Column(tensor.contiguous(), owner, is_writable=False)
