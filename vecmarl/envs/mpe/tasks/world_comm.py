"""A chase with food, forests to hide in, and a leader who sees all and speaks to its hunters."""

from typing import Any

import numpy as np

from vecmarl import Metric, Scratch
from vecmarl.envs.mpe.rules import chase
from vecmarl.envs.mpe.rules.physics import distance, move, scatter, touch
from vecmarl.envs.mpe.rules.views import (
    AGENTS,
    LANDMARKS,
    put,
    put_colours,
    put_offsets,
    seen_agents,
    seen_landmarks,
    show,
)
from vecmarl.envs.mpe.world import GREEN, GREY, LIMITED_SIGHT, RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = {
    "num_good": 2,
    "num_adversaries": 4,
    "num_obstacles": 1,
    "num_food": 2,
    "num_forests": 2,
    **LIMITED_SIGHT,
}
_LEADER = 0


def world(config: Config) -> World:
    hunter: dict[str, Any] = {"size": 0.075, "is_solid": True, "push": 3.0, "top_speed": 1.0}
    teams = [
        Team(1, (0.65, 0.15, 0.15), name="leadadversary", speaks=True, **hunter),
        Team(config.num_adversaries - 1, RED, name="adversary", **hunter),
        Team(config.num_good, GREEN, 0.045, True, name="agent", push=4.0, top_speed=1.3),
    ]
    marks = [
        Bodies(config.num_obstacles, GREY, 0.2, True, start=0.9),
        Bodies(config.num_food, (0.15, 0.15, 0.65), 0.03, start=0.9),
        Bodies(config.num_forests, (0.6, 0.9, 0.6), 0.3, start=0.9),
    ]
    n_agents = config.num_adversaries + config.num_good
    fields = {
        "in_forest": Scratch((n_agents, config.num_forests), bool),
        "benchmark_data": Metric(n_agents, int, 0, per_agent=True, when=config.benchmark_data),
    }
    return World(teams, marks, 4, fields)


reset = scatter


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.leadadversary_action, row.adversary_action, row.agent_action)
    chase.pay_for_catches(config, row, 5.0)
    for hunter in chase.hunters(config):
        row.reward[hunter] -= 0.1 * min(distance(row, hunter, prey) for prey in chase.prey(config))
    first = len(row.velocity) + config.num_obstacles
    foods = range(first, first + config.num_food)
    for prey in chase.prey(config):
        meals = sum(touch(config, row, prey, food) for food in foods)
        nearest = min(distance(row, prey, food) for food in foods)
        row.reward[prey] += 2 * meals - 0.05 * nearest - 2 * chase.straying(row, prey)


def _can_see(config: Config, row: Row, me: int, other: int) -> bool:
    """Two agents see each other in the same forest, or when both are in the open."""
    mine, theirs = row.in_forest[me], row.in_forest[other]
    return me == _LEADER or (mine & theirs).any() or not (mine | theirs).any()


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    marks, others = seen_landmarks(config, row, me), seen_agents(config, row, me, _can_see)
    view = put(view, row.velocity[me])
    view = put(view, row.position[me])
    view = put_offsets(view, row, me, marks)
    if config.is_sorted[LANDMARKS]:
        view = put_colours(view, config, marks)
    view = put_offsets(view, row, me, others)
    if config.is_sorted[AGENTS]:
        for other in others:
            is_prey = other >= config.num_adversaries
            view = put(view, (is_prey, other > _LEADER and not is_prey, other == _LEADER))
    if me >= config.num_adversaries:
        view = put(view, 2 * row.in_forest[me] - 1)
        return chase.put_prey_velocities(view, config, row, me, others)
    view = chase.put_prey_velocities(view, config, row, me, others)
    view = put(view, 2 * row.in_forest[me] - 1)
    return put(view, row.message[_LEADER])


def observe(config: Config, row: Row, random: Random) -> None:
    first = len(row.position) - config.num_forests
    for agent, forest in np.ndindex(row.in_forest.shape):
        row.in_forest[agent, forest] = touch(config, row, agent, first + forest)
    show(config, row, see, row.leadadversary_view, row.adversary_view, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    leader = row.leadadversary_view, row.leadadversary_action
    hunters, prey = (row.adversary_view, row.adversary_action), (row.agent_view, row.agent_action)
    chase.chase_and_flee(config, row, leader, hunters, prey)
