"""What a UAV may do: `[v_h, phi, v_z]` and a scenario's shares, or one of a few such moves."""

import itertools
import math

import numpy as np

from vecmarl.envs.urban.config import Config
from vecmarl.envs.urban.scenarios.base import CompiledScenario, Scenario

_CRUISE, _CLIMB = 0.25, 0.5  # of the greatest speeds
_SHARES = (1.0, 0.7, 0.4)


def bounds(config: Config, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    limits = np.array([config.max_horizontal_speed, math.pi, config.max_vertical_speed])
    shares = np.ones(_n_shares(scenario))
    return np.append(-limits, 0 * shares), np.append(limits, shares)


def moves(config: Config, scenario: Scenario) -> np.ndarray:
    """Hover, eight headings from +x, up and down; and all of them again for each lower share."""
    speed, climb = _CRUISE * config.max_horizontal_speed, _CLIMB * config.max_vertical_speed
    level = [(speed, math.remainder(k * math.pi / 4, math.tau), 0.0) for k in range(8)]
    flights = [(0.0, 0.0, 0.0), *level, (0.0, 0.0, climb), (0.0, 0.0, -climb)]
    shares = itertools.product(_SHARES, repeat=_n_shares(scenario))
    return np.array([(*flight, *share) for share in shares for flight in flights], np.float32)


def _n_shares(scenario: Scenario) -> int:
    return scenario.n_shares if isinstance(scenario, CompiledScenario) else 0
