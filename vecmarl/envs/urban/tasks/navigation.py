"""`uav_navigation`: keeping users who stand still in sight."""

from numpy import float32 as f32

from vecmarl.envs.urban.rules import sight
from vecmarl.envs.urban.task import Task
from vecmarl.toolkit import Config, Random, Row

KEEPS_FLOAT32 = True


class Navigation(Task):
    """Each UAV is paid the share of users that it sees."""

    checks_bounds = False

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        for uav in range(config.n_uavs):
            row.reward[uav] = sight.share_seen(row, uav) - f32(row.collided[uav])
