"""The particle tasks as a `Simulator`."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import float32, float64

import vecmarl
from vecmarl import Action, GlobalState, Observation, Scratch, State
from vecmarl.envs.mpe.config import MPEConfig
from vecmarl.envs.mpe.picture import draw
from vecmarl.envs.mpe.rules.physics import DT, N_MOVES
from vecmarl.envs.mpe.tasks import TASKS
from vecmarl.envs.mpe.world import Team
from vecmarl.toolkit import Policy, Row

_FAR = 1e12  # the plane has no edge, but a snapshot must be finite
_LONGEST_VIEW = 1 << 15


class MPE(vecmarl.Simulator):
    """Discs that move, collide and talk on a plane, as in mpe2's `parallel_env`.

    docs/standard-tasks.md has the tasks and their options.
    """

    Config = MPEConfig

    @property
    def rules(self) -> vecmarl.Rules:  # type: ignore[override]
        task = TASKS[self._config.task]
        return vecmarl.Rules(task.reset, task.step, task.observe)

    def fields(self, config: MPEConfig) -> dict[str, Any]:
        world, n_agents, n_bodies = config.world, len(config.push), len(config.size)
        fields: dict[str, Any] = {
            "position": State((n_bodies, 2), float64, -_FAR, _FAR),
            "velocity": State((n_agents, 2), float64, -_FAR, _FAR),
            "message": State((config.n_speakers, world.n_words), float32, 0, 1),
            "force": Scratch((n_bodies, 2), float64),
            "distances": Scratch(n_bodies, float64),
            "seen_agents": Scratch(config.n_slots[0], int),
            "seen_landmarks": Scratch(config.n_slots[1], int),
            **(world.fields or {}),
        }
        blank, first, total = _blank_row(fields), 0, 0
        for team in world.teams:
            # A view is as long as what the task writes into it.
            unused = TASKS[config.task].see(config, blank, first, np.zeros(_LONGEST_VIEW))
            length, own = _LONGEST_VIEW - len(unused), {"group": team.name, "when": team.count > 0}
            fields[f"{team.name}_view"] = Observation((team.count, length), float32, **own)
            fields[f"{team.name}_action"] = _action(config, team, own)
            first, total = first + team.count, total + team.count * length
        return {**fields, "whole": GlobalState(total, float32)}

    def mdp(self, config: MPEConfig) -> dict[str, Any]:
        teams = [team for team in config.world.teams if team.count]
        groups = {team.name: [f"{team.name}_{n}" for n in range(team.count)] for team in teams}
        return {"horizon": config.max_cycles, "dt": DT, "groups": groups}

    def baselines(self) -> dict[str, Policy]:
        places = Scratch((len(self.info.agents), 2), float64)
        return {"scripted": self.policy_from(TASKS[self.config["task"]].script, places=places)}

    def picture(self, config: MPEConfig, row: Row) -> np.ndarray:
        return draw(config, row)


def _blank_row(fields: dict[str, Any]) -> Row:
    own = {name: f for name, f in fields.items() if isinstance(f, (State, Scratch))}
    kinds = {name: float if f.dtype.is_floating_point else int for name, f in own.items()}
    return SimpleNamespace(**{name: np.zeros(f.shape, kinds[name]) for name, f in own.items()})


def _action(config: MPEConfig, team: Team, own: dict[str, Any]) -> Action:
    moves, words = N_MOVES * bool(team.push), config.world.n_words * team.speaks
    if config.continuous_actions:
        return Action((team.count, moves + words), float32, 0, 1, **own)
    return Action(team.count, int, 0, (moves or 1) * (words or 1) - 1, **own)
