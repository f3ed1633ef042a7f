"""The one kernel that the engine launches. A row passes through all its phases while in cache."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.episodes import Rows
from vecmarl.core.kernels.compiler import kernel
from vecmarl.core.kernels.streams import reset_key
from vecmarl.envs.urban.kernels.draws import Planning
from vecmarl.envs.urban.kernels.flight import Fleet, Setup, fly, start
from vecmarl.envs.urban.kernels.rays import Buildings
from vecmarl.envs.urban.kernels.senses import Results, observe, observe_crowd, sense

START, FLY, SENSE, OBSERVE, OBSERVE_CROWD = 1, 2, 4, 8, 16


class Arrays(NamedTuple):
    ledger: Rows
    setup: Setup
    fleet: Fleet
    buildings: Buildings
    plan: Planning
    results: Results


@kernel
def simulate(
    rows: np.ndarray,
    phases: int,
    action: np.ndarray,
    ledger: Rows,
    setup: Setup,
    fleet: Fleet,
    buildings: Buildings,
    plan: Planning,
    results: Results,
) -> None:
    for env in rows:
        if phases & START:
            start(setup, fleet, buildings, plan, env, reset_key(ledger, env))
        if phases & FLY:
            fly(setup, fleet, buildings, env, ledger.clock[env], action)
        if phases & SENSE:
            sense(setup, fleet, buildings, env)
        if phases & OBSERVE:
            observe(setup, fleet, plan, results, env)
        if phases & OBSERVE_CROWD:
            observe_crowd(setup, fleet, results, env)
