"""The kinds of unit, as arrays by kind. Time is in ticks, of which a second has 16."""

import numpy as np

TICKS_A_STEP, TICK = 8, 1 / 16
NOBODY = -1
ALLIES, ENEMIES = range(2)
GROUPS = "agent", "enemy"
STANDS, READY, MOVES, HAS_BURST = range(4)  # what a unit does in a tick
# By name, which is the order in which SMACv2 numbers its agents.
_KINDS = {
    # health, shield, armour, damage, bonus, hits, period, range, speed, radius, sight
    "baneling": (30, 0, 0, 20, 15, 1, 16, 0.25, 3.15, 0.375, 8),
    "colossus": (200, 150, 1, 10, 5, 2, 18, 7, 3.15, 1, 10),
    "hydralisk": (80, 0, 0, 12, 0, 1, 10, 5, 3.15, 0.625, 9),
    "marauder": (125, 0, 1, 10, 10, 1, 18, 6, 3.15, 0.5625, 10),
    "marine": (45, 0, 0, 6, 0, 1, 10, 5, 3.15, 0.375, 9),
    "medivac": (150, 0, 1, 0, 0, 0, 0, 4, 3.5, 0.75, 11),
    "spine_crawler": (300, 0, 2, 25, 5, 1, 22, 7, 0, 0.5, 9),
    "stalker": (80, 80, 1, 13, 5, 1, 22, 6, 4.13, 0.625, 10),
    "zealot": (100, 50, 1, 8, 0, 2, 14, 0.1, 3.15, 0.5, 9),
    "zergling": (35, 0, 0, 5, 0, 1, 8, 0.1, 4.13, 0.375, 8),
}
NAMES = tuple(_KINDS)
BANELING, COLOSSUS, MEDIVAC = map(NAMES.index, ("baneling", "colossus", "medivac"))
_COLUMNS = np.array([*_KINDS.values()]).T.copy()
HEALTH, SHIELD, ARMOUR, DAMAGE, _BONUS, _HITS, _PERIOD, RANGE, _SPEED, RADIUS, SIGHT = _COLUMNS
HITS, PERIOD, STRIDE = _HITS.astype(np.int64), _PERIOD.astype(np.int64), _SPEED * TICK


def _among(names: str) -> np.ndarray:
    return np.isin(NAMES, names.split())


_LIGHT = _among("hydralisk marine zealot zergling")
_ARMOURED = _among("colossus marauder medivac spine_crawler stalker")
# By the shooter's kind, then the victim's.
BONUS = _BONUS[:, None] * np.where(_among("baneling colossus")[:, None], _LIGHT, _ARMOURED)
CAN_HIT = _among("hydralisk marine stalker")[:, None] | ~_among("medivac")
REACH_SQUARED = np.where(CAN_HIT, ((RANGE + RADIUS)[:, None] + RADIUS) ** 2, -1)
_SCAN = np.where(_among("spine_crawler"), 10, 5)
SCAN_SQUARED = np.where(CAN_HIT, (_SCAN[:, None] + RADIUS) ** 2, -1)

REGROWTH = _among("baneling hydralisk spine_crawler zergling") * (0.38 * TICK)
SHIELD_DELAY, RECHARGE = 160, 1 / 8
FIRST_ENERGY, MOST_ENERGY, ENERGY_GAIN, LEAST_ENERGY = 50, 200, 0.5625 * TICK, 5
HEALING, HEALTH_PER_ENERGY = 9 * TICK, 3
ENEMY_MEDIVAC_STRIDE = 3.15 * TICK
BURST = 2.2
BEAM_REACH, BEAM_WIDTH, BEAM_DEPTH = 1.408, 2.8, 0.3

NOOP, STOP, FIRST_MOVE, FIRST_TARGET = 0, 1, 2, 6
COMPASS = ((0, 1), (0, -1), (1, 0), (-1, 0))  # north, south, east, west
MOVE_LENGTH = 2
KILL, WIN, BEST_RETURN = 10, 200, 20
