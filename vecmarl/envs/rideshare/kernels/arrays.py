"""The kernels' arguments, and operations on their rows."""

from typing import Any, NamedTuple

import numpy as np

from vecmarl.core.kernels.compiler import inline
from vecmarl.core.kernels.vectors import as_floats, filled, vector_operation
from vecmarl.envs.rideshare.columns import ACCEPTED_BY, DRIVER_SIZE, PAD, RIDING_BY, TASK_SIZE

# Columns of the scratch array `work`, which has a row for each driver.
VERB, SLOT, PLACE, GAP, MOVE_Y, MOVE_X, DONE, REFUSED, PAID = range(9)
WORK_SIZE = 16
# Columns of `loads`. SHOWN is how many rows of the driver's `tasks` are not padding.
HOLDS, CARRIES, SHOWN = range(3)
# Rows of `due`: the steps from which a passenger incurs each of the waiting costs.
OVERDUE, STRANDED = range(2)


class Settings(NamedTuple):
    standard: bool
    pairs: bool
    use_diagonal_travel: bool
    use_fast_travel: bool
    use_variable_move_cost: bool
    use_waiting_costs: bool
    grid_height: int
    grid_width: int
    pool_limit: int
    waiting_limit: int
    accepted_limit: int
    riding_limit: int
    long_wait_time: int
    pick_cost: np.float32
    move_cost: np.float32
    drop_cost: np.float32
    noop_cost: np.float32
    accept_cost: np.float32
    pool_limit_cost: np.float32
    general_wait_cost: np.float32
    long_wait_cost: np.float32
    stride: int  # between two environments' trips: 0 where they share a table
    window: int
    lowest_fare: int
    highest_fare: int
    n_schedules: int
    lists_per_schedule: int


class World(NamedTuple):
    """The state, and the tables that it points into."""

    drivers: np.ndarray
    passengers: np.ndarray
    since: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    delivered: np.ndarray
    invalid_action: np.ndarray
    cursor: np.ndarray
    end: np.ndarray
    trips: np.ndarray
    lists: np.ndarray
    ranks: np.ndarray
    option: np.ndarray
    starts: np.ndarray
    work: np.ndarray
    # Derived from the state, so that a step need not walk the list.
    loads: np.ndarray
    slots: np.ndarray  # [E, A, T]: where in the list each row of a driver's `tasks` stands
    due: np.ndarray  # [E, 2, T]


class Outputs(NamedTuple):
    own: np.ndarray
    others: np.ndarray
    tasks: np.ndarray
    time: np.ndarray
    action_mask: np.ndarray
    action_verb: np.ndarray
    global_state: np.ndarray
    waiting: np.ndarray
    queued: np.ndarray
    reward: np.ndarray
    scales: np.ndarray
    listed: np.ndarray  # how many passengers `global_state` shows
    changed: np.ndarray  # [E, A]: the `changed_rows` of `tasks`


def _scaled(builder: Any, task: Any, scales: Any) -> Any:
    scaled = builder.fmul(as_floats(builder, task), scales)
    floor = filled(scaled, -1.0)
    return builder.select(builder.fcmp_ordered(">", scaled, floor), scaled, floor)


copy_task, copy_driver = (vector_operation(n, lambda _, row: row) for n in (TASK_SIZE, DRIVER_SIZE))
scale_task, scale_driver = (vector_operation(n, _scaled) for n in (TASK_SIZE, DRIVER_SIZE))


@inline
def pad_task(row: np.ndarray) -> None:
    for column in range(TASK_SIZE):
        row[column] = PAD


@inline
def mark_changed(out: Outputs, env: int, driver: int, place: int) -> None:
    out.changed[env, driver] |= np.int64(1) << min(place, 63)


@inline
def driver_of(row: np.ndarray) -> Any:
    return max(row[ACCEPTED_BY], row[RIDING_BY])


@inline
def status_of(row: np.ndarray) -> Any:
    return np.int64(driver_of(row) != PAD) + np.int64(row[RIDING_BY] != PAD)
