"""Rideshare as a `Simulator`."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy import int8, int32, int64
from torch import Tensor

import vecmarl
from vecmarl import Action, GlobalState, Metric, Observation, Option, Rules, Scratch, State
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare import picture, policies
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.envs.rideshare.rules import turn, views
from vecmarl.toolkit import BatchWarning, Field, Policy, Row, Stamps, Tensors

# The fingerprint of version 1 holds what differs from these, whatever the defaults become.
_FIRST = dict[str, Any](rules="standard", action_format="index", grid_height=10, grid_width=10)
_FIRST.update(max_steps=100, n_drivers=4, start_positions=[[0, 0], [9, 9], [0, 9], [9, 0]])
_FIRST.update(pool_limit=4, wait_limit=[5, 10, 15], long_wait_time=20)
_FIRST.update(use_diagonal_travel=False, use_fast_travel=False, use_variable_move_cost=True)
_FIRST.update(use_waiting_costs=True, drop_cost=0.0, noop_cost=-1.0, accept_cost=0.0)
_FIRST.update(pool_limit_cost=-2.0, pick_cost=np.float32(-0.1), move_cost=np.float32(-0.8))
_FIRST.update(general_wait_cost=np.float32(-0.1), long_wait_cost=np.float32(-0.2))


class Rideshare(vecmarl.Simulator):
    """Drivers on a grid claim passengers, fetch them and deliver them for a fare.

    Observation (int32): `self` `[E, A, 4]`, `others` `[E, A, A-1, 4]`, `tasks`
    `[E, A, max_tasks, 8]` and `time` `[E, A, 1]`.
    Action: 0 waits, and `k + 1` takes the next step for row `k` of `tasks`.
    Reward: fares, less the costs of driving, idling and keeping people waiting.
    Ending: truncated at `max_steps`, and never absorbing.

    The rules follow free-range-zoo's. docs/rideshare.md lists the options.
    """

    Config = RideshareConfig
    rules = Rules(turn.reset, turn.step, views.observe, turn.restore, turn.redraw, turn.sample)
    checks_bounds = False
    tensor_code = "vecmarl.envs.rideshare.tensor.engine:hooks"

    def __init__(self, n_envs: int = 1, seed: int | None = None, **options: Any) -> None:
        super().__init__(n_envs, seed, **options)
        config, first = self._config, options.get("first_env", 0)
        table, envs = config.table, range(first, first + self.number)
        if idle := table.n_given - table.n_firing(envs):
            warnings.warn(
                f"{idle} of the schedule's {table.n_given} rows will never fire: their time is "
                f"outside 0..{config.max_steps}, or their env is neither -1 nor in "
                f"{envs.start}..{envs.stop - 1}",
                BatchWarning,
                stacklevel=6,
            )

    def fields(self, config: RideshareConfig) -> dict[str, Field | Option]:
        team, n_tasks = config.drivers, config.n_tasks
        least, most = config.task_low, config.task_high
        corner, choices = [config.grid_height - 1, config.grid_width - 1], (team, 1 + n_tasks)
        trip, whole = [*corner, *corner, config.fares[1], c.NEVER], 1 + team * c.DRIVER_SIZE
        if is_drawn := config.n_schedules == 0:
            choice = Option(config.most, 0, config.most, key="n_passengers")
        else:
            choice = Option(-1, 0, config.n_schedules - 1, key="schedule")
        return {
            "drivers": State((team, 2), int32, 0, corner),
            "passengers": State(
                (n_tasks, c.TASK_SIZE), int32, np.minimum(least, c.PAD), most, fill=c.PAD
            ),
            "since": State(n_tasks, int32, 0, config.max_steps),
            "count": State((), int32, 0, n_tasks),
            "delivered": Metric((), int32, 0),
            "invalid_action": Metric(team, bool, per_agent=True),
            "cursor": State(2, int64, 0, config.n_trips),
            "end": State(2, int64, 0, config.n_trips),
            "trips": State((config.n_trips, c.TRIP_SIZE), int32, 0, trip, when=is_drawn, fill=None),
            "choice": choice,
            "action": Action(team, int64, 0, n_tasks, clip=False, when=not config.pairs),
            "pair": Action(
                (team, 2), int64, [0, c.NOOP], [n_tasks, 2], clip=False, when=config.pairs
            ),
            "own": Observation((team, c.DRIVER_SIZE), int32, 0, config.driver_high, key="self"),
            "others": Observation((team, team - 1, c.DRIVER_SIZE), int32, 0, config.driver_high),
            "tasks": Observation(
                (team, n_tasks, c.TASK_SIZE),
                int32,
                least,
                most,
                fill=c.PAD,
                padding=c.PAD,
                kept=False,
            ),
            "time": Observation((team, 1), int32, 0, config.max_steps),
            "whole": GlobalState(
                whole + n_tasks * c.TASK_SIZE, np.float32, -1, 1, fill=-1, kept=False
            ),
            "action_mask": Metric(choices, bool, per_agent=True, saved=False),
            "action_verb": Metric(
                choices, int8, per_agent=True, saved=False, fill=c.NOOP, when=config.pairs
            ),
            "waiting": Metric((), int32, saved=False),
            "queued": Metric((), int32, saved=False),
            "work": Scratch((team, c.PAID + 1), int32),
            # Derived from the state, so that a step need not walk the list.
            "loads": Scratch((team, 4), int32, kept=True),
            # Where each row of `tasks` is in the list.
            "slots": Scratch((team, n_tasks), int32, kept=True),
            "due": Scratch((2, -(-n_tasks // 8) * 8), int32, kept=True, fill=c.NEVER),
            "n_written": Scratch((), int32, kept=True),  # the length of the list when last observed
        }

    def mdp(self, config: RideshareConfig) -> dict[str, Any]:
        agents = [f"driver_{number + 1}" for number in range(config.drivers)]
        return {"horizon": config.max_steps, "agents": agents, "groups": {"driver": agents}}

    def baselines(self) -> dict[str, Policy]:
        found = {name: getattr(policies, name) for name in ("noop", "fifo", "greedy", "pooling")}
        return {**found, "scripted": policies.pooling}

    def picture(self, config: RideshareConfig, row: Row) -> np.ndarray:
        return picture.draw(picture.Scene.of(config, row), config.frame_size)

    def stamps(self, config: RideshareConfig) -> Stamps:
        name, changed, *rest = _first_fingerprint(config)
        older = [name, {**changed, "use_pooling_rewards": True}, *rest]  # which changed nothing
        covered = (*_FIRST, "n_passengers", "schedule", "schedules", "max_tasks")
        return Stamps(self._configuration(), config, covered, [older])

    def _configuration(self) -> object:
        return _first_fingerprint(self._config)

    def conditions(self, config: RideshareConfig, state: Tensors, clock: Tensor) -> Tensors:
        tasks, grid = state["passengers"], [config.grid_height, config.grid_width]
        listed = torch.arange(config.n_tasks, device=clock.device) < state["count"][:, None]
        limits = clock.new_tensor([*grid, *grid, config.drivers, config.drivers, c.NEVER, c.NEVER])
        is_whole = (tasks >= clock.new_tensor(config.task_low)) & (tasks < limits)
        is_whole[..., c.ACCEPTED_BY : c.FARE] |= tasks[..., c.ACCEPTED_BY : c.FARE] == c.PAD
        return {
            "passengers": torch.where(listed[..., None], is_whole, tasks == c.PAD),
            "since": state["since"] <= clock[:, None],
            "cursor": state["cursor"] <= state["end"],
        }


def _first_fingerprint(config: RideshareConfig) -> list[Any]:
    table = config.table
    chosen = {**vars(config), "start_positions": config.starts}
    changed = {name: chosen[name] for name, first in _FIRST.items() if chosen[name] != first}
    packed = [table.count, table.trips[:-1], table.lists[:-1], table.ranks[:-1]]
    return ["rideshare", changed, config.n_tasks, packed if table.count else config.most]
