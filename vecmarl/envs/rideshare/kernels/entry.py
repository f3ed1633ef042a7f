"""The kernels that the engine launches. A thread's scratch is the `work` of its first row."""

import numpy as np

from vecmarl.core.episodes import Rows
from vecmarl.core.kernels.compiler import inline, kernel, row_at
from vecmarl.core.kernels.streams import derive, reset_key, to_integer
from vecmarl.envs.rideshare.kernels import ahead, demand, dynamics, views
from vecmarl.envs.rideshare.kernels.arrays import Outputs, Settings, World, pad_task

NEW_EPISODE, NEW_FUTURE, AS_IT_IS = range(3)


@inline
def _clear(s: Settings, w: World, env: int, key: int) -> None:
    for slot in range(w.count[env]):
        pad_task(w.passengers[env, slot])
        w.since[env, slot] = 0
    w.count[env] = w.delivered[env] = 0
    for driver in range(w.drivers.shape[1]):
        w.invalid_action[env, driver] = False
        for axis in range(2):
            if driver < len(w.starts):
                w.drivers[env, driver, axis] = w.starts[driver, axis]
            else:
                bits = derive(derive(key, 0), (driver - len(w.starts)) * 2 + axis)
                w.drivers[env, driver, axis] = to_integer(
                    bits, s.grid_width if axis else s.grid_height
                )


@kernel
def start(rows: np.ndarray, how: int, ledger: Rows, s: Settings, w: World, out: Outputs) -> None:
    for position in range(len(rows)):
        env = row_at(rows, position)
        key = reset_key(ledger, env)
        if how == NEW_EPISODE:
            _clear(s, w, env, key)
            demand.begin(s, w, env, ledger.index[env], key)
            demand.admit(s, w, env, 0)
        elif how == NEW_FUTURE and s.n_schedules == 0:
            fork = derive(key, 0)
            demand.redraw(s, w, env, ledger.clock[env], derive(fork, 0), derive(fork, 1))
        views.clear_views(s, w, out, env)
        views.show_from(s, w, out, env, 0)
        views.show_drivers(s, w, out, env, ledger.clock[env])


@kernel
def step(
    rows: np.ndarray, action: np.ndarray, ledger: Rows, s: Settings, w: World, out: Outputs
) -> None:
    n_drivers = w.drivers.shape[1]
    for position in range(len(rows)):
        if position + ahead.FAR < len(rows):
            ahead.look_far(s, w, out, row_at(rows, position + ahead.FAR))
            env = row_at(rows, position + ahead.NEAR)
            ahead.look_near(s, w, out, env, action[env], ledger.clock[env])
        env = row_at(rows, position)
        work, now = w.work[rows[0]], ledger.clock[env]
        for driver in range(n_drivers):
            out.changed[env, driver] = 0
        accepts = dynamics.decode_and_move(s, w, env, work, action[env])
        dynamics.carry_riders(w, out, env, work)
        if accepts:
            dynamics.settle_accepts(s, work, n_drivers)
        shifted = dynamics.serve(s, w, out, env, work, now)
        if shifted:
            views.clear_views(s, w, out, env)
        up_to_date = 0 if shifted else w.count[env]
        demand.admit(s, w, env, now + 1)
        views.show_from(s, w, out, env, up_to_date)
        views.show_drivers(s, w, out, env, now + 1)
        shared = dynamics.shared_reward(s, w, env, now) if s.use_waiting_costs else np.float32(0)
        for driver in range(n_drivers):
            own = dynamics.own_reward(s, work[driver], w.loads[env, driver])
            out.reward[env, driver] = own + shared
