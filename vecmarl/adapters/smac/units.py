"""A battle's units, with the fields and type numbers of StarCraft's `Unit` messages."""

from types import SimpleNamespace
from typing import Any

from vecmarl.envs.battle import units

Unit = SimpleNamespace
# By name: the game's number for the type, and what SMAC divides its cooldown by.
_TYPES = {
    "baneling": (9, 1),
    "colossus": (4, 24),
    "hydralisk": (107, 10),
    "marauder": (51, 25),
    "marine": (48, 15),
    "medivac": (54, 200),
    "spine_crawler": (98, 15),
    "stalker": (74, 35),
    "zealot": (73, 22),
    "zergling": (105, 11),
}
GAME_TYPES, MAX_COOLDOWNS = zip(*map(_TYPES.__getitem__, units.NAMES))
_SELF, _ENEMY = 1, 4  # alliances


def read_unit(row: Any, number: int, unit_type: int, is_ally: bool) -> Unit:
    kind = row.kind[number]
    waiting = row.cooldown[number] / max(units.PERIOD[kind], 1)
    return Unit(
        tag=1 + number,
        unit_type=unit_type,
        owner=1 if is_ally else 2,
        alliance=_SELF if is_ally else _ENEMY,
        pos=SimpleNamespace(x=float(row.x[number]), y=float(row.y[number]), z=0.0),
        radius=float(units.RADIUS[kind]),
        is_flying=bool(kind == units.MEDIVAC),
        health=float(row.health[number]),
        health_max=float(units.HEALTH[kind]),
        shield=float(row.shield[number]),
        shield_max=float(units.SHIELD[kind]),
        energy=float(row.energy[number]),
        energy_max=float(units.MOST_ENERGY * (kind == units.MEDIVAC)),
        weapon_cooldown=float(waiting * MAX_COOLDOWNS[kind]),
    )
