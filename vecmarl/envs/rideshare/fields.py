"""What a row of rideshare holds."""

from typing import Any

import numpy as np
from numpy import int8, int32, int64

from vecmarl.core.fields import Action, Field, GlobalState, Metric, Observation, Scratch, State
from vecmarl.core.spaces import PaddedBox
from vecmarl.envs.rideshare.columns import DRIVER_SIZE, NEVER, NOOP, PAD, PAID, TASK_SIZE, TRIP_SIZE
from vecmarl.envs.rideshare.config import Config
from vecmarl.envs.rideshare.demand import Demand


class _Tasks(Observation):
    def _space(self) -> PaddedBox:
        low, high = self._bounds(self.shape[1:])
        return PaddedBox(low.copy(), high.copy(), PAD)

    def _allows(self, values: Any) -> Any:
        return super()._allows(values) | (values == PAD)


def ranges(config: Config, demand: Demand, n_tasks: int) -> tuple[np.ndarray, ...]:
    """The most of a driver's row, and the least and most of a passenger's."""
    # Gymnasium warns of a box whose bounds meet, as they would on a grid of one row.
    cell = [max(config.grid_height - 1, 1), max(config.grid_width - 1, 1)]
    seats = min(config.pool_limit, n_tasks) if config.standard else n_tasks
    last, (cheapest, dearest) = max(config.drivers - 1, 1), demand.fares
    least = [0, 0, 0, 0, 0, 0, min(cheapest, 0), 0]
    most = [*cell, *cell, last, last, dearest, config.max_steps]
    return np.array([*cell, seats, seats]), np.array(least), np.array(most)


def declare(config: Config, demand: Demand, n_tasks: int) -> dict[str, Field]:
    team, (driver, least, most) = config.drivers, ranges(config, demand, n_tasks)
    corner, choices = [config.grid_height - 1, config.grid_width - 1], (team, 1 + n_tasks)
    trip, whole = [*corner, *corner, demand.fares[1], NEVER], 1 + team * DRIVER_SIZE
    return {
        "drivers": State((team, 2), int32, 0, corner),
        "passengers": State((n_tasks, TASK_SIZE), int32, np.minimum(least, PAD), most, fill=PAD),
        "since": State(n_tasks, int32, 0, config.max_steps),
        "count": State((), int32, 0, n_tasks),
        "delivered": Metric((), int32, 0),
        "invalid_action": Metric(team, bool, per_agent=True),
        "cursor": State(2, int64, 0, demand.slots),
        "end": State(2, int64, 0, demand.slots),
        "trips": State((demand.slots, TRIP_SIZE), int32, 0, trip, when=not demand.count, fill=None),
        "choice": demand.choice,
        "action": Action(team, int64, 0, n_tasks, clip=False, when=not config.pairs),
        "pair": Action((team, 2), int64, [0, NOOP], [n_tasks, 2], clip=False, when=config.pairs),
        "own": Observation((team, DRIVER_SIZE), int32, 0, driver, key="self"),
        "others": Observation((team, team - 1, DRIVER_SIZE), int32, 0, driver),
        "tasks": _Tasks((team, n_tasks, TASK_SIZE), int32, least, most, fill=PAD, kept=False),
        "time": Observation((team, 1), int32, 0, config.max_steps),
        "whole": GlobalState(whole + n_tasks * TASK_SIZE, np.float32, -1, 1, fill=-1, kept=False),
        "action_mask": Metric(choices, bool, per_agent=True, saved=False),
        "action_verb": Metric(
            choices, int8, per_agent=True, saved=False, fill=NOOP, when=config.pairs
        ),
        "waiting": Metric((), int32, saved=False),
        "queued": Metric((), int32, saved=False),
        "work": Scratch((team, PAID + 1), int32),
        # Derived from the state, so that a step need not walk the list.
        "loads": Scratch((team, 4), int32, kept=True),
        "slots": Scratch((team, n_tasks), int32, kept=True),  # where each of `tasks` is in the list
        "due": Scratch((2, -(-n_tasks // 8) * 8), int32, kept=True, fill=NEVER),
        # What `observe` has to catch up with: the list past its unchanged head, and riders in that.
        **dict.fromkeys(("n_written", "n_unchanged", "n_moved"), Scratch((), int32, kept=True)),
        "moved": Scratch((n_tasks, 2), int32, kept=True),  # places in `tasks` and in the list
    }
