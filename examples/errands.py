"""What `mappo.py` needs for rideshare alone: features of tasks, and a network that picks one."""

import math
from typing import Any

import torch
from gymnasium import spaces
from networks import linear, mlp
from torch import Tensor, nn

from vecmarl.wrappers import Wrapper


class Errands(Wrapper):
    """Rideshare, from where each driver stands: a vector about itself, and one for each task.

    Its action picks a row of a table, which a plain network cannot learn in minutes.
    """

    ROWS, OWN, EACH = 12, 6, 12  # it considers the oldest tasks, which is nearly always all

    def __init__(self, env: Any) -> None:
        size = self.OWN + self.ROWS * self.EACH
        super().__init__(env, observation_space=spaces.Box(-math.inf, math.inf, (size,)))
        self.cell = 4 / (env.config["grid_height"] + env.config["grid_width"])

    def observation(self, obs: Any) -> Tensor:
        own, others, time = (obs[name].float() for name in ("self", "others", "time"))
        tasks = obs["tasks"][:, :, : self.ROWS].float()
        tasks = nn.functional.pad(tasks, (0, 0, 0, self.ROWS - tasks.shape[2]), value=-1)
        start, end, (accepted, riding) = (
            tasks[..., :2],
            tasks[..., 2:4],
            (tasks[..., 4:6] >= 0).unbind(-1),
        )
        listed, mine = start[..., 0] >= 0, accepted | riding

        def apart(a: Tensor, b: Tensor) -> Tensor:
            return ((a[..., 0] - b[..., 0]).abs() + (a[..., 1] - b[..., 1]).abs()) * self.cell

        goal = torch.where(riding[..., None], end, start)
        load, to_goal = mine.sum(2, keepdim=True), apart(goal, own[:, :, None])
        route = (goal * mine[..., None]).sum(2, keepdim=True) / load.clamp(min=1)[..., None]
        nearest = to_goal.masked_fill(~listed, 4).amin(2, keepdim=True)
        rivals = apart(start[..., None, :], others[:, :, None]) + 0.4 * others[
            :, :, None, :, 2:
        ].sum(-1)
        rival = nn.functional.pad(rivals, (0, 1), value=4).amin(-1) * ~mine
        detours = [(load > 0) * apart(place, route) for place in (goal, end)]
        lengths = [to_goal, to_goal - nearest, apart(start, end), rival, *detours]
        fare, age = tasks[..., 6] / 10, (time - tasks[..., 7]) / 20
        rows = torch.stack([listed, accepted, riding, to_goal == 0, *lengths, fare, age], -1)
        clock, waiting = time / self.info.horizon, (listed & ~mine).sum(2, keepdim=True) / 4
        about = [own[..., 2:] / 2, clock, (5 * clock - 4).relu(), waiting, nearest / 2]
        return torch.cat([*about, (rows * listed[..., None]).flatten(2)], 2)


def split(obs: Tensor) -> tuple[Tensor, Tensor]:
    """A driver's own features, and a row for each task."""
    return obs[..., : Errands.OWN], obs[..., Errands.OWN :].unflatten(-1, (-1, Errands.EACH))


def totals(obs: Tensor) -> Tensor:
    """For a critic, to which sums over the tasks say more than their list does."""
    own, tasks = split(obs)
    return torch.cat([own, tasks.sum(-2) / 4], -1)


class Pointer(nn.Module):
    """One network scores each task that is listed, and another scores waiting.

    It is called as `networks.Recurrent` is, but a driver sees all that it needs to remember.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.task = mlp(linear(Errands.OWN + Errands.EACH, width), 1, 0.01)
        self.wait, self.outputs = mlp(linear(Errands.OWN, 16), 1, 0.01), outputs

    def notice(self, obs: Tensor) -> None:
        """The features are already to scale."""

    def forward(self, obs: Tensor, who: Any = None, memory: Any = None, *_: Any) -> Any:
        own, tasks = split(obs)
        driver, row = tasks[..., 0].nonzero(as_tuple=True)
        scored = self.task(torch.cat([own[driver], tasks[driver, row]], 1))[:, 0]
        scores = own.new_full((len(own), self.outputs - 1), -1e9).index_put((driver, row), scored)
        return torch.cat([self.wait(own), scores], 1), memory
