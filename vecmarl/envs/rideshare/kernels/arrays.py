"""The kernels' arguments, and operations on their rows."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vecmarl.core.kernels import inline
from vecmarl.envs.rideshare.columns import ACCEPTED_BY, DRIVER_SIZE, PAD, RIDING_BY, TASK_SIZE

# Columns of the scratch array `work`, which has a row for each driver and a spare one.
# STALE is the first list position whose copy in the driver's view is out of date.
VERB, SLOT, GAP, MOVE_Y, MOVE_X, DONE, REFUSED, PAID, HOLDS, CARRIES, STALE = range(11)
WORK_SIZE = 16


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
    shown: np.ndarray  # how many rows of each view are not padding


def _vectors(context: Any, builder: Any, signature: Any, rows: Any, size: int) -> list[Any]:
    """Pointers to the first `size` values of each contiguous row, taken as one vector."""
    return [
        builder.bitcast(
            context.make_array(kind)(context, builder, row).data,
            ir.VectorType(context.get_value_type(kind.dtype), size).as_pointer(),
        )
        for kind, row in zip(signature.args, rows)
    ]


def _copier(size: int) -> Any:
    """`target[:size] = source[:size]` in one move, which numba does not find by itself."""

    @intrinsic
    def copy(typing_context: Any, target: Any, source: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, rows: Any) -> None:
            to, origin = _vectors(context, builder, signature, rows, size)
            builder.store(builder.load(origin, align=4), to, align=4)

        return types.void(target, source), generate

    return copy


copy_task, copy_driver = _copier(TASK_SIZE), _copier(DRIVER_SIZE)


@intrinsic
def scale_task(typing_context: Any, target: Any, source: Any, scales: Any) -> Any:
    """`target[:8] = maximum(source * scales, -1)` on vectors."""

    def generate(context: Any, builder: Any, signature: Any, rows: Any) -> None:
        to, origin, factors = _vectors(context, builder, signature, rows, TASK_SIZE)
        factor = builder.load(factors, align=4)
        scaled = builder.fmul(builder.sitofp(builder.load(origin, align=4), factor.type), factor)
        floor = ir.Constant(factor.type, [-1.0] * TASK_SIZE)
        above = builder.fcmp_ordered(">", scaled, floor)
        builder.store(builder.select(above, scaled, floor), to, align=4)

    return types.void(target, source, scales), generate


@inline
def pad_task(row: np.ndarray) -> None:
    for column in range(TASK_SIZE):
        row[column] = PAD


@inline
def driver_of(row: np.ndarray) -> Any:
    return max(row[ACCEPTED_BY], row[RIDING_BY])


@inline
def status_of(row: np.ndarray) -> Any:
    return np.int64(driver_of(row) != PAD) + np.int64(row[RIDING_BY] != PAD)


@inline
def sees(driver: int, row: np.ndarray) -> Any:
    holder = driver_of(row)
    return np.int64((holder == PAD) | (holder == driver))
