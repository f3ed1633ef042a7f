"""What a wrapper keeps for each row, under masks and in snapshots."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from vecmarl.core import snapshots
from vecmarl.core.errors import check_choice
from vecmarl.core.fields import Field, Tensors, check_state
from vecmarl.core.masks import assign, restoring
from vecmarl.core.trees import Tree


class RowState:
    """`running` says which rows are in an episode. With `None`, nothing is kept."""

    def __init__(self, label: str, fields: Mapping[str, Field], running: Any) -> None:
        for name, field in fields.items():
            if name == "running" or not (isinstance(field, Field) and field.saved):
                raise TypeError(f"{name!r} must be a State or Metric, and not be called 'running'")
        self._label, self._fields = label, dict(fields)
        with torch.inference_mode(False):
            self.state: Tensors = {
                name: running.new_full((len(running), *f.shape), f.fill or 0, dtype=f.dtype)
                for name, f in fields.items()
            }
            self.running: Any = running if running is None else running.clone()
        self._all: dict[str, Any] = (
            {**self.state, "running": self.running} if running is not None else {}
        )

    def begin(self, mask: Tensor, values: Tensors, running: Tensor) -> None:
        for name, field in self._fields.items():
            if field.fill is not None and name not in values:
                values = {**values, name: torch.full_like(self.state[name], field.fill)}
        self.keep(mask, {**values, "running": running})

    def keep(self, mask: Tensor, values: Tensors) -> None:
        for name, tensor in values.items():
            check_state(name, tensor, self._all[check_choice("field", name, self._all)])
        # Copies, as an entry may come back under another name.
        for name, tensor in {name: new.detach().clone() for name, new in values.items()}.items():
            assign(self._all[name], mask, tensor)

    def put_back(self) -> AbstractContextManager[None]:
        return restoring(*self._all.values())

    def write(self) -> Tensors:
        for name, field in self._fields.items():
            snapshots.require_savable(f"{self._label}.{name}", field._allows(self.state[name]))
        return {f"{self._label}.{name}": tensor.clone() for name, tensor in self._all.items()}

    def read(self, snapshot: Tree, mask: Tensor) -> Tensors:
        """Checked, or empty if the snapshot has nothing of ours."""
        labels = self._label, self._label.partition("#")[0]  # the first release had no numbers
        for label in labels if isinstance(snapshot, Mapping) else ():
            keys = {name: f"{label}.{name}" for name in self._all}
            if any(key in snapshot for key in keys.values()):
                break
        else:
            return {}
        saved = {n: snapshots.entry(snapshot, keys[n], like) for n, like in self._all.items()}
        for name, field in self._fields.items():
            snapshots.require(keys[name], field._allows(saved[name]), mask)
        return saved
