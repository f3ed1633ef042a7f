"""What a kernel's `config` and `row` hold, as one run of 64-bit words that is bound once."""

from collections.abc import Mapping, Set
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Owner(IntEnum):
    """Whose value it is, which says what picks the first axis of its tensor."""

    NUMBER = 0  # a number of `config`
    EVERYONE = 1  # an array of `config`
    ROW = 2
    THREAD = 3  # whichever row a thread is working on


class Column(NamedTuple):
    tensor: Tensor
    owner: Owner = Owner.ROW
    is_writable: bool = True


class Slot(NamedTuple):
    """A number takes one word. A tensor takes its address, the size of a row, and its shape."""

    name: str
    offset: int
    owner: Owner
    dtype: str
    ndim: int
    is_writable: bool


class Table:
    """Holds the values whose names are among `used`. Compiled code depends on `slots` alone."""

    def __init__(
        self, config: Mapping[str, Any], row: Mapping[str, Column], used: Set[str], device: Any
    ) -> None:
        entries = [(name, _shared(config[name])) for name in sorted(used & config.keys())]
        entries += [(name, row[name]) for name in sorted(used & row.keys())]
        self.slots: list[Slot] = []
        size = 0
        for name, (tensor, owner, is_writable) in entries:
            dtype = str(tensor.dtype).removeprefix("torch.")
            ndim = tensor.ndim - (owner >= Owner.ROW)
            self.slots.append(Slot(name, size, owner, dtype, ndim, is_writable))
            size += 1 if owner == Owner.NUMBER else 2 + ndim
        self.words = np.zeros(size, np.int64)
        self.address = self.words.ctypes.data
        self.values: dict[int, Any] = {}  # by offset
        self._shapes: dict[int, torch.Size] = {}
        self._by_name = {slot.name: slot for slot in self.slots}
        for slot, (_, column) in zip(self.slots, entries):
            tensor = column.tensor
            self._put(slot, tensor.item() if slot.owner == Owner.NUMBER else tensor.to(device))

    def bind(self, values: Mapping[str, Any]) -> None:
        """Replaces numbers, or tensors by contiguous ones of the same type and number of axes."""
        for name, value in values.items():
            if name in self._by_name:
                self._put(self._by_name[name], value)

    def _put(self, slot: Slot, value: Any) -> None:
        start = slot.offset
        self.values[start] = value
        if slot.owner != Owner.NUMBER:
            self.words[start] = value.data_ptr()
            if (shape := value.shape) != self._shapes.get(start):
                self._shapes[start], own = shape, shape[slot.owner >= Owner.ROW :]
                self.words[start + 1 : start + 2 + slot.ndim] = own.numel(), *own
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
    tensor = value.contiguous() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    return Column(tensor, Owner.EVERYONE if tensor.ndim else Owner.NUMBER, is_writable=False)
