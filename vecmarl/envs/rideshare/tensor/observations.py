"""What drivers see, as tensor code."""

import torch
from torch import Tensor

from vecmarl.core.episodes import Episode
from vecmarl.core.fields import Tensors
from vecmarl.core.trees import Info
from vecmarl.envs.rideshare.columns import DRIVER_SIZE, ENTERED, NOOP, PAD, TASK_SIZE, WAITING
from vecmarl.envs.rideshare.tasks import status_of
from vecmarl.envs.rideshare.tensor.dynamics import Dynamics, front_order


class Observer:
    def __init__(self, dynamics: Dynamics, device: torch.device) -> None:
        self.dynamics, self.scales = dynamics, torch.tensor(dynamics.config.scales, device=device)
        column = dynamics.numbers[:-1]
        self.others = column + (column >= dynamics.numbers[:, None])

    def observe(self, state: Tensors, episode: Episode) -> tuple[Tensors, Info]:
        dynamics, passengers, clock = self.dynamics, state["passengers"], episode.clock
        n_drivers = len(dynamics.numbers)
        drivers = torch.cat([state["drivers"], torch.stack(dynamics.loads(passengers), -1)], -1)
        order, filled = front_order(dynamics.visible(passengers))
        everyone = passengers[:, None].expand(-1, n_drivers, -1, -1)
        tasks = everyone.gather(2, order[..., None].expand(-1, -1, -1, TASK_SIZE))
        tasks = torch.where(filled[..., None], tasks, PAD)
        verbs = status_of(tasks)
        legal = filled & ~((verbs == WAITING) & dynamics.full(passengers)[..., None])
        obs = {
            "self": drivers,
            "others": drivers[:, self.others],
            "tasks": tasks,
            "time": clock.int()[:, None, None].repeat(1, n_drivers, 1),
        }
        info = {
            # As numbers, because Inductor's code for padded flags does not compile for AVX2.
            "action_mask": torch.nn.functional.pad(legal.int(), (1, 0), value=1) != 0,
            "invalid_action": state["invalid_action"],
            "global_state": self._global_state(state, drivers, clock),
            "delivered": state["delivered"],
            "waiting": (status_of(passengers) == WAITING).sum(1, dtype=torch.int32),
            "queued": dynamics.demand.queued(state, clock).int(),
        }
        if dynamics.config.pairs:
            info["action_verb"] = torch.nn.functional.pad(verbs, (1, 0), value=NOOP).to(torch.int8)
        return obs, info

    def _global_state(self, state: Tensors, drivers: Tensor, clock: Tensor) -> Tensor:
        per_step, per_driver, per_task = self.scales.split([1, DRIVER_SIZE, TASK_SIZE])
        rows = torch.cat([state["passengers"][..., :ENTERED], state["since"][..., None]], -1)
        listed = self.dynamics.slots < state["count"][:, None]
        rows = torch.where(listed[..., None], (rows.float() * per_task).clamp(min=-1.0), -1.0)
        parts = (clock[:, None].float() * per_step, drivers.float() * per_driver, rows)
        return torch.cat([part.flatten(1) for part in parts], 1)
