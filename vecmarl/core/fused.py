"""What the fused engines share, and the choice between the two kinds of engine."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.actions import Actions
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import Ledger
from vecmarl.core.errors import check_choice
from vecmarl.core.trees import Path, Tree

EVERY_ROW = -1


def choose_engine(engine: str, device: torch.device) -> str:
    """`"torch"` or `"fused"`."""
    check_choice("engine", engine, ("auto", "fused", "torch"))
    if engine == "fused" and device.type != "cpu":
        raise ValueError(f"engine='fused' runs on the CPU only: use engine='torch' on {device}")
    if engine == "auto":
        return "fused" if device.type == "cpu" else "torch"
    return engine


class FusedEngine(Engine):
    """Kernels write `state`, `obs` and `info` in place, in the rows that they are given."""

    def __init__(self, ledger: Ledger, actions: Actions, n_agents: int) -> None:
        super().__init__(ledger, actions)
        self.terminal = torch.zeros_like(ledger.rows.running)
        self.reward = self.terminal.new_zeros(len(self.terminal), n_agents, dtype=torch.float32)
        self._arrays: Any = None
        self.calls = 0  # lets a wrapper that keeps derived results notice a call that it missed
        # For padded tables in `obs`, by path: `[E, A]` int64 with a bit for each row that the
        # latest call rewrote. A negative value stands for the whole table.
        self.changed_rows: dict[Path, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_arrays": None}  # a copied view would not follow its tensor

    @property
    def arrays(self) -> Any:
        if self._arrays is None:
            self._arrays = self.make_arrays()
        return self._arrays

    @abstractmethod
    def make_arrays(self) -> Any:
        """The numpy views of the tensors, as the kernels take them."""

    @abstractmethod
    def reset_rows(self, rows: np.ndarray) -> None:
        """Starts and observes the rows."""

    @abstractmethod
    def step_rows(self, rows: np.ndarray, action: np.ndarray) -> None:
        """Advances and observes the rows, and writes their `reward` and `terminal`.

        The clock is not yet ticked, and the action may lie outside its space or be NaN.
        """

    @abstractmethod
    def observe_rows(self, rows: np.ndarray, redraw: bool) -> None:
        """Observes the rows from their state alone, after redrawing their future if asked."""

    def reset(self, mask: Tensor) -> None:
        self.calls += 1
        self.reset_rows(mask.numpy().nonzero()[0])

    def step(self, active: Tensor, action: Tree) -> Tensor:
        self.calls += 1
        moving = active.numpy()
        rows = moving.nonzero()[0]
        if len(rows) < len(moving):
            self.reward.numpy().fill(0)
        if len(rows):
            self.step_rows(rows, action.contiguous().numpy())
            self.ledger.tick(moving, self.terminal)
        return self.reward

    def restored(self, mask: Tensor, redraw: bool) -> None:
        self.calls += 1
        self.observe_rows(mask.numpy().nonzero()[0], redraw)
