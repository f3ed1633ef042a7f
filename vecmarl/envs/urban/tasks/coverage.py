"""`coverage`: seeing all users, as a team."""

from dataclasses import dataclass

from numpy import float32 as f32

from vecmarl import Metric, Scratch, setting
from vecmarl.envs.urban.rules import sight
from vecmarl.envs.urban.rules.vectors import distance
from vecmarl.envs.urban.task import FINITE, Task, weight
from vecmarl.toolkit import Config, Field, Random, Row

KEEPS_FLOAT32 = True


@dataclass(frozen=True)
class Coverage(Task):
    """The team is paid the share of users that anyone sees, and must keep apart."""

    min_distance_threshold: float = setting(100.0, 0, 1e6)
    w_separation: float = weight(0.25)

    checks_bounds = False

    def fields(self, config: Config) -> dict[str, Field]:
        return {"coverage": Metric((), *FINITE), "features": Scratch((config.n_uavs, 3))}

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        row.coverage = sight.share_covered(row)
        for uav in range(config.n_uavs):
            penalty = f32(config.w_separation) * _n_too_near(config, row, uav)
            row.reward[uav] = row.coverage - (penalty + f32(row.collided[uav]))

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        sight.shares_seen_alone(row, row.features[:, 1])
        coverage, teammates = sight.share_covered(row), f32(max(1, config.n_uavs - 1))
        for uav in range(config.n_uavs):
            row.features[uav, 0] = coverage
            row.features[uav, 2] = _n_too_near(config, row, uav) / teammates


def _n_too_near(config: Config, row: Row, uav: int) -> f32:
    count, least = 0, f32(config.min_distance_threshold)
    for other in range(config.n_uavs):
        count += int(other != uav and distance(row.position[uav], row.position[other]) < least)
    return f32(count)
