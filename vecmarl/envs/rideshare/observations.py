"""What drivers see, as spaces and as tensor code."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.engine import Info, State
from vecmarl.core.spaces import PaddedBox
from vecmarl.envs.rideshare.columns import DRIVER_SIZE, ENTERED, FARE, NOOP, PAD, TASK_SIZE, WAITING
from vecmarl.envs.rideshare.rules import Rules, front_order
from vecmarl.envs.rideshare.tasks import status_of


class Observer:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        config, n_tasks, n_drivers = rules.config, rules.max_tasks, rules.config.n_drivers
        # Gymnasium warns of a box whose bounds meet, as they would on a grid of one row.
        cell = [max(config.grid_height - 1, 1), max(config.grid_width - 1, 1)]
        seats = min(config.pool_limit, n_tasks) if config.standard else n_tasks
        last_driver, (cheapest, dearest) = max(n_drivers - 1, 1), rules.demand.fares
        driver = np.array([*cell, seats, seats])
        task = np.array([*cell, *cell, last_driver, last_driver, dearest, config.max_steps])
        lowest = np.zeros(TASK_SIZE, np.int64)
        lowest[FARE] = min(cheapest, 0)
        self.space = spaces.Dict(
            [
                ("self", _counts(driver)),
                ("others", _counts(np.tile(driver, (n_drivers - 1, 1)))),
                (
                    "tasks",
                    PaddedBox(np.tile(lowest, (n_tasks, 1)), np.tile(task, (n_tasks, 1)), PAD),
                ),
                ("time", _counts(np.array([config.max_steps]))),
            ]
        )
        size = 1 + n_drivers * DRIVER_SIZE + n_tasks * TASK_SIZE
        self.state_space = spaces.Box(-1.0, 1.0, (size,), np.float32)
        spans = np.concatenate([[config.max_steps], driver, np.maximum(task, -lowest)])
        # For time, then a driver's row, then a passenger's.
        self.scales = torch.tensor(1 / spans.astype(np.float32), device=rules.slots.device)
        column = rules.numbers[:-1]
        self.others = column + (column >= rules.numbers[:, None])

    def observe(self, state: State, clock: Tensor) -> tuple[State, Info]:
        rules, passengers = self.rules, state["passengers"]
        n_drivers = len(rules.numbers)
        drivers = torch.cat([state["drivers"], torch.stack(rules.loads(passengers), -1)], -1)
        order, filled = front_order(rules.visible(passengers))
        everyone = passengers[:, None].expand(-1, n_drivers, -1, -1)
        tasks = everyone.gather(2, order[..., None].expand(-1, -1, -1, TASK_SIZE))
        tasks = torch.where(filled[..., None], tasks, PAD)
        verbs = status_of(tasks)
        legal = filled & ~((verbs == WAITING) & rules.full(passengers)[..., None])
        obs = {
            "self": drivers,
            "others": drivers[:, self.others],
            "tasks": tasks,
            "time": clock.int()[:, None, None].repeat(1, n_drivers, 1),
        }
        info = {
            "action_mask": torch.nn.functional.pad(legal, (1, 0), value=True),
            "invalid_action": state["invalid_action"],
            "global_state": self._global_state(state, drivers, clock),
            "delivered": state["delivered"],
            "waiting": (status_of(passengers) == WAITING).sum(1, dtype=torch.int32),
            "queued": rules.demand.queued(state, clock).int(),
        }
        if rules.config.pairs:
            info["action_verb"] = torch.nn.functional.pad(verbs, (1, 0), value=NOOP).to(torch.int8)
        return obs, info

    def _global_state(self, state: State, drivers: Tensor, clock: Tensor) -> Tensor:
        per_step, per_driver, per_task = self.scales.split([1, DRIVER_SIZE, TASK_SIZE])
        rows = torch.cat([state["passengers"][..., :ENTERED], state["since"][..., None]], -1)
        listed = self.rules.slots < state["count"][:, None]
        rows = torch.where(listed[..., None], (rows.float() * per_task).clamp(min=-1.0), -1.0)
        parts = (clock[:, None].float() * per_step, drivers.float() * per_driver, rows)
        return torch.cat([part.flatten(1) for part in parts], 1)


def _counts(high: np.ndarray) -> spaces.Box:
    return spaces.Box(np.zeros_like(high, np.int32), high.astype(np.int32), dtype=np.int32)
