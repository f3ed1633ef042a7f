"""SMAC's maps and SMACv2's."""

import re
from typing import NamedTuple

from vecmarl.toolkit import check_choice

Point = tuple[float, float]
Group = tuple[dict[str, int], Point]
_LETTERS = {"m": "marine", "r": "marauder", "v": "medivac", "s": "stalker", "z": "zealot"}
_LETTERS |= {"c": "colossus", "g": "zergling", "b": "baneling", "h": "hydralisk"}
_LETTERS |= {"p": "spine_crawler"}
WEST, EAST = (9.0, 16.0), (23.0, 16.0)
MAX_TEAM = 128  # a unit's number fits a byte


class Map(NamedTuple):
    """goal: where enemies walk, if that is not the first allied point.

    ally_types, enemy_types: the order of the one-hot types.
    is_drawn: whether each reset draws the teams from those types, and their starts.
    """

    allies: list[Group]
    enemies: list[Group]
    limit: int
    field: str = "lane"
    goal: Point | None = None
    ally_types: tuple[str, ...] = ()
    enemy_types: tuple[str, ...] = ()
    is_drawn: bool = False


def _at(units: str, point: Point) -> list[Group]:
    return [({_LETTERS[part[-1]]: int(part[:-1]) for part in units.split()}, point)]


def _facing(allies: str, enemies: str, limit: int, types: str = "", field: str = "lane") -> Map:
    names = tuple(_LETTERS[letter] for letter in types)
    # SMAC takes an enemy's bit from its number in the game, where the zealot comes first.
    theirs = names[::-1] if types == "sz" else names
    return Map(_at(allies, WEST), _at(enemies, EAST), limit, field, None, names, theirs)


_CORNER, _EXIT = (27.91, 28.24), (4.47, 4.33)
_MAPS = {
    "3m": _facing("3m", "3m", 60),
    "8m": _facing("8m", "8m", 120),
    "25m": _facing("25m", "25m", 150),
    "5m_vs_6m": _facing("5m", "6m", 70),
    "8m_vs_9m": _facing("8m", "9m", 120),
    "10m_vs_11m": _facing("10m", "11m", 150),
    "27m_vs_30m": _facing("27m", "30m", 180),
    "MMM": _facing("2r 7m 1v", "2r 7m 1v", 150, "rmv"),
    "MMM2": _facing("2r 7m 1v", "3r 8m 1v", 180, "rmv"),
    "2s3z": _facing("2s 3z", "2s 3z", 120, "sz"),
    "3s5z": _facing("3s 5z", "3s 5z", 150, "sz"),
    "3s5z_vs_3s6z": _facing("3s 5z", "3s 6z", 170, "sz"),
    "1c3s5z": _facing("1c 3s 5z", "1c 3s 5z", 180, "csz"),
    **{f"3s_vs_{n}z": _facing("3s", f"{n}z", 50 * n, field="square") for n in (3, 4, 5)},
    "2m_vs_1z": Map(
        _at("1m", (13, 12)) + _at("1m", (19, 12)), _at("1z", (16, 19)), 150, "octagon", (16, 12)
    ),
    "2s_vs_1sc": Map(
        _at("1s", (11.12, 10.34)) + _at("1s", (16.98, 10.37)),
        _at("1p", (13.92, 20.04)),
        300,
        "pentagon",
    ),
    "6h_vs_8z": Map(_at("6h", (14.6, 9.49)), _at("8z", (14.41, 16.76)), 150, "pit"),
    "corridor": Map(_at("6z", (19.04, 19.12)), _at("24g", _CORNER), 400, "corridor", _EXIT),
    "so_many_baneling": Map(_at("7z", (11.47, 12.02)), _at("32b", _CORNER), 100, "band", _EXIT),
    "bane_vs_bane": Map(
        _at("4b", (16, 8)) + _at("20g", (16, 11)),
        _at("4b", (16, 24)) + _at("20g", (16, 21)),
        200,
        "octagon",
        ally_types=("baneling", "zergling"),
        enemy_types=("baneling", "zergling"),
    ),
    "2c_vs_64zg": Map(_at("2c", (16, 16)), _at("64g", (16, 9)), 400, "ravine"),
}
_RACES = {"protoss": "szc", "terran": "mrv", "zerg": "ghb"}
_SIZES = (5, 5), (10, 10), (10, 11), (20, 20), (20, 23)


def map_names() -> list[str]:
    """SMAC's 23 maps, then SMACv2's 15. Those may be named with other sizes too."""
    return [*_MAPS, *(f"{race}_{ours}_vs_{theirs}" for race in _RACES for ours, theirs in _SIZES)]


def read_map(name: str) -> Map:
    drawn = re.fullmatch(rf"({'|'.join(_RACES)})_(0|[1-9][0-9]*)_vs_(0|[1-9][0-9]*)", str(name))
    if not drawn:
        return _MAPS[check_choice("map_name", name, map_names())]
    types, sizes = _RACES[drawn[1]], drawn.groups()[1:]
    if not all(1 <= float(size) <= MAX_TEAM for size in sizes):
        raise ValueError(f"a team has 1 to {MAX_TEAM} units, and map_name is {name!r:.80}")
    ours, theirs = (size + types[0] for size in sizes)
    return _facing(ours, theirs, 200, types, "open")._replace(is_drawn=True)
