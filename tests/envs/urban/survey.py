"""The example of docs/urban-tasks.md."""

from dataclasses import dataclass

import vecmarl
from vecmarl.envs.urban import Task


@dataclass(frozen=True)
class Survey(Task):
    """Pays for each user that the team sees for the first time."""

    w_collision: float = 1.0

    def fields(self, config):
        return {"found": vecmarl.Metric(config.n_users, bool)}

    @staticmethod
    def step(config, row, random):
        for uav in range(config.n_uavs):
            new = 0
            for user in range(config.n_users):
                new += row.los[uav, user] and not row.found[user]
            row.reward[uav] = new / config.n_users - config.w_collision * row.collided[uav]
        for uav in range(config.n_uavs):
            for user in range(config.n_users):
                row.found[user] |= row.los[uav, user]
        row.absorbing = row.found.all()
