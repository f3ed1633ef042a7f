"""Rideshare's fused engine: the tensors that the kernels work on."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.actions import Actions
from vecmarl.core.episodes import Ledger
from vecmarl.core.fused import FusedEngine
from vecmarl.core.kernels.streams import sample_legal
from vecmarl.core.kernels.threads import spread
from vecmarl.core.memory import host_zeros
from vecmarl.envs.rideshare.columns import NEVER, NOOP, PAD, TASK_SIZE, TRIP_SIZE
from vecmarl.envs.rideshare.demand import HIGHEST_FARE, LISTS, LOWEST_FARE, DrawnDemand
from vecmarl.envs.rideshare.kernels import entry
from vecmarl.envs.rideshare.kernels.arrays import WORK_SIZE, Outputs, Settings, World
from vecmarl.envs.rideshare.observations import Observer

# The rows that pay for waking one more thread.
_STEP_GRAIN = 48


class FusedRideshare(FusedEngine):
    def __init__(self, ledger: Ledger, actions: Actions, observer: Observer) -> None:
        self.observer = observer
        rules = observer.rules
        n_envs, n_drivers, n_tasks = len(ledger.rows.key), rules.config.n_drivers, rules.max_tasks
        super().__init__(ledger, actions, n_drivers)

        def zeros(*shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
            return host_zeros((n_envs, *shape), dtype)

        self.state = {
            "drivers": zeros(n_drivers, 2),
            "passengers": zeros(n_tasks, TASK_SIZE).fill_(PAD),
            "since": zeros(n_tasks),
            "count": zeros(),
            "delivered": zeros(),
            "invalid_action": zeros(n_drivers, dtype=torch.bool),
            "cursor": zeros(2, dtype=torch.int64),
            "end": zeros(2, dtype=torch.int64),
        }
        if isinstance(rules.demand, DrawnDemand):
            self.state["trips"] = zeros(rules.demand.slots, TRIP_SIZE)
        self.obs = {name: zeros(n_drivers, *box.shape) for name, box in observer.space.items()}  # type: ignore[misc]
        self.obs["tasks"].fill_(PAD)
        self.info = {
            "action_mask": zeros(n_drivers, 1 + n_tasks, dtype=torch.bool),
            "invalid_action": self.state["invalid_action"],
            "global_state": zeros(*observer.state_space.shape, dtype=torch.float32).fill_(-1.0),
            "delivered": self.state["delivered"],
            "waiting": zeros(),
            "queued": zeros(),
        }
        self.info["action_mask"][..., 0] = True
        if rules.config.pairs:
            self.info["action_verb"] = zeros(n_drivers, 1 + n_tasks, dtype=torch.int8).fill_(NOOP)
        self.derived = {
            "loads": zeros(n_drivers, 4),
            "slots": zeros(n_drivers, n_tasks, dtype=torch.int16),
            "due": zeros(2, -(-n_tasks // 8) * 8).fill_(NEVER),
            "listed": zeros(),
            "work": zeros(n_drivers, WORK_SIZE),
            "changed": zeros(n_drivers, dtype=torch.int64),
        }
        self.changed_rows = {("tasks",): self.derived["changed"]}
        self.reset_rows(np.arange(n_envs))

    def make_arrays(self) -> tuple[Any, ...]:
        rules, config, demand = (
            self.observer.rules,
            self.observer.rules.config,
            self.observer.rules.demand,
        )
        tensors = {
            "action_verb": host_zeros((0, 0, 0), torch.int8),
            **self.state,
            **self.info,
            **self.obs,
            "own": self.obs["self"],
            "option": next(iter(self.ledger.options.values())),
            "starts": rules.starts,
            "scales": self.observer.scales,
            "reward": self.reward,
            **self.derived,
            "slots": self.derived["slots"].view(torch.uint16),  # kept signed, which can be pickled
        }
        if isinstance(demand, DrawnDemand):
            nothing = host_zeros((1 + demand.slots,), torch.int64)
            tensors.update(trips=self.state["trips"].flatten(0, 1), lists=nothing, ranks=nothing)
            source = {"stride": demand.slots, "window": demand.window, "n_schedules": 0}
        else:
            tensors.update(trips=demand.trips, lists=demand.lists, ranks=demand.ranks)
            source = {"stride": 0, "window": 0, "n_schedules": demand.count}
        values: dict[str, Any] = {
            **{
                name: np.float32(v) if isinstance(v, float) else v
                for name, v in vars(config).items()
            },
            **dict(zip(("waiting_limit", "accepted_limit", "riding_limit"), config.wait_limit)),
            **source,
            "standard": config.standard,
            "pairs": config.pairs,
            "lists_per_schedule": LISTS,
            "lowest_fare": LOWEST_FARE,
            "highest_fare": HIGHEST_FARE,
        }
        return (
            self.ledger.views,
            Settings(*[values[name] for name in Settings._fields]),
            World(*[tensors[name].numpy() for name in World._fields]),
            Outputs(*[tensors[name].numpy() for name in Outputs._fields]),
        )

    def reset_rows(self, rows: np.ndarray) -> None:
        self._start(rows, entry.NEW_EPISODE)

    def observe_rows(self, rows: np.ndarray, redraw: bool) -> None:
        self._start(rows, entry.NEW_FUTURE if redraw else entry.AS_IT_IS)

    def _start(self, rows: np.ndarray, how: int) -> None:
        spread(entry.start, _STEP_GRAIN, rows, how, *self.arrays)

    def step_rows(self, rows: np.ndarray, action: np.ndarray) -> None:
        action = action.reshape(*action.shape[:2], -1)
        spread(entry.step, _STEP_GRAIN, rows, action, *self.arrays)

    def sample(self) -> Tensor:
        """Index actions, whatever the format."""
        action = np.empty(self.reward.shape, np.int64)
        ledger, _, _, outputs = self.arrays
        sample_legal(ledger, outputs.action_mask, action)
        return torch.from_numpy(action)
