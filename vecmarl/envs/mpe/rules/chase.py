"""What the two chases share. The hunters are the first `config.num_adversaries` agents."""

import math

import numpy as np

from vecmarl.envs.mpe.rules.physics import touch
from vecmarl.envs.mpe.rules.steering import steer
from vecmarl.envs.mpe.rules.views import AGENTS, NOBODY, put
from vecmarl.toolkit import Config, Row


def hunters(config: Config) -> range:
    return range(config.num_adversaries)


def prey(config: Config) -> range:
    return range(config.num_adversaries, config.num_adversaries + config.num_good)


def pay_for_catches(config: Config, row: Row, worth: float) -> int:
    """A prey loses `worth` for each hunter on it, and all hunters gain it. Counts those caught."""
    n_caught = 0
    if config.benchmark_data:
        row.benchmark_data[:] = 0
    for victim in prey(config):
        is_caught = False
        for hunter in hunters(config):
            if touch(config, row, hunter, victim):
                is_caught = True
                row.reward[: config.num_adversaries] += worth
                row.reward[victim] -= worth
                if config.benchmark_data:
                    row.benchmark_data[hunter] += 1
        n_caught += is_caught
    return n_caught


def straying(row: Row, agent: int) -> float:
    """The cost of leaving the square, which keeps a prey from running for ever."""
    cost = 0.0
    for far in np.abs(row.position[agent]):
        cost += max(far - 0.9, 0.0) * 10 if far < 1 else min(math.exp(min(2 * far - 2, 3.0)), 10.0)
    return cost


def put_prey_velocities(
    view: np.ndarray, config: Config, row: Row, me: int, slots: np.ndarray
) -> np.ndarray:
    """Sorted slots may each hold a prey. Of the others, only the prey's own slots are shown."""
    first = config.num_adversaries - (me < config.num_adversaries)
    for other in slots[0 if config.is_sorted[AGENTS] else first :]:
        is_prey = other != NOBODY and other >= config.num_adversaries
        view = put(view, row.velocity[other] * is_prey)
    return view


def chase_and_flee(config: Config, row: Row, *teams: tuple[np.ndarray, np.ndarray]) -> None:
    """A script for teams of views and actions. All know where everyone is."""
    agent = 0
    for views, _ in teams:
        for view in views:
            row.places[agent] = view[2:4] + 0.3 * view[:2]  # a little ahead
            agent += 1
    agent = 0
    for _, actions in teams:
        for member in range(len(actions)):
            here, is_hunter = row.places[agent], agent < config.num_adversaries
            foes = prey(config) if is_hunter else hunters(config)
            nearest = min(foes, key=lambda foe: math.dist(row.places[foe], here))
            dx, dy = (row.places[nearest] - here) / (math.dist(row.places[nearest], here) + 0.01)
            if not is_hunter:
                dx, dy = -dx - 2 * here[0] ** 5, -dy - 2 * here[1] ** 5
            steer(actions, member, dx, dy)
            agent += 1
