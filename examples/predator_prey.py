"""Four hunters chase two prey on a grid. It takes two hunters beside a prey to catch it."""

from dataclasses import dataclass

import numpy as np

import vecmarl
from vecmarl import Action, GlobalState, Metric, Observation, State

HUNTERS, ANIMALS = 4, 6
MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))  # stay, up, down, left, right


@dataclass(frozen=True)
class Config:
    side: int = vecmarl.setting(16, 2, 1000)
    max_steps: int = vecmarl.setting(100, 1)
    alertness: float = vecmarl.setting(0.7, 0, 1)  # the chance that a prey flees in a step


def distance(row, one, other):
    return abs(row.cell[one, 0] - row.cell[other, 0]) + abs(row.cell[one, 1] - row.cell[other, 1])


def reset(config, row, random):
    for animal in range(ANIMALS):
        for axis in range(2):
            row.cell[animal, axis] = random.integers(0, config.side)


def step(config, row, random):
    for hunter in range(HUNTERS):
        dy, dx = MOVES[row.move[hunter]]
        row.cell[hunter, 0] += dy
        row.cell[hunter, 1] += dx
    for prey in range(HUNTERS, ANIMALS):
        beside, nearest, least = 0, 0, 2 * config.side
        for hunter in range(HUNTERS):
            gap = distance(row, hunter, prey)
            beside += gap <= 1
            nearest, least = (hunter, gap) if gap < least else (nearest, least)
        if row.caught[prey - HUNTERS]:
            continue
        if beside >= 2:
            row.caught[prey - HUNTERS] = True
            for hunter in range(HUNTERS):
                row.reward[hunter] += 1
        else:
            axis, flees = random.integers(0, 2), random.uniform() < config.alertness
            away = 1 if row.cell[prey, axis] >= row.cell[nearest, axis] else -1
            row.cell[prey, axis] = min(max(row.cell[prey, axis] + away * flees, 0), config.side - 1)
    row.absorbing = row.caught[0] and row.caught[1]


def observe(config, row, random):
    last = config.side - 1
    for animal in range(ANIMALS):
        is_free = animal < HUNTERS or not row.caught[animal - HUNTERS]
        for axis in range(2):
            row.whole[animal, axis] = row.cell[animal, axis] / last if is_free else -1
    for hunter in range(HUNTERS):
        row.view[hunter, 0, 0], row.view[hunter, 0, 1] = row.whole[hunter, 0], row.whole[hunter, 1]
        for animal in range(ANIMALS):
            for axis in range(2):
                row.view[hunter, 1 + animal, axis] = row.whole[animal, axis]
        y, x = row.cell[hunter]
        row.legal[hunter] = True, y > 0, y < last, x > 0, x < last


def chase(obs, info):
    """All go for the first prey that is free, along the longer axis."""
    first, second = obs[:, :, -2], obs[:, :, -1]
    gap = first.where(first >= 0, second) - obs[:, :, 0]
    gains = (gap @ gap.new_tensor(MOVES).T).masked_fill(~info["action_mask"], -1)
    return gains.argmax(-1)


class PredatorPrey(vecmarl.Simulator):
    Config = Config
    rules = vecmarl.Rules(reset, step, observe)

    def fields(self, config):
        return {
            "cell": State((ANIMALS, 2), np.int16, 0, config.side - 1),
            "caught": Metric(ANIMALS - HUNTERS, bool),
            "move": Action(HUNTERS, int, 0, len(MOVES) - 1, mask="legal"),
            "view": Observation((HUNTERS, 1 + ANIMALS, 2), np.float32, -1, 1),
            "whole": GlobalState((ANIMALS, 2), np.float32, -1, 1),
        }

    def mdp(self, config):
        return {"horizon": config.max_steps, "agents": [f"hunter_{n}" for n in range(HUNTERS)]}

    def baselines(self):
        return {"scripted": chase}

    def picture(self, config, row):
        grid = np.full((config.side, config.side, 3), 245, np.uint8)
        grid[tuple(row.cell[HUNTERS:][~row.caught].T)] = 27, 158, 90
        grid[tuple(row.cell[:HUNTERS].T)] = 209, 73, 91
        zoom = max(1, 256 // config.side)
        return grid.repeat(zoom, 0).repeat(zoom, 1)


vecmarl.register("predator_prey", PredatorPrey)
