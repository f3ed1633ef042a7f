"""The classic kitchens: each a grid, and the options that overcooked-ai gives it."""

from typing import Any


def _orders(*recipes: str) -> list[dict[str, list[str]]]:
    return [{"ingredients": recipe.split()} for recipe in recipes]


_ONION_SOUP = {"start_all_orders": _orders("onion onion onion")}
_MIXED_SOUPS = {
    "start_all_orders": _orders("onion tomato tomato", "onion onion tomato", "onion tomato"),
    "start_bonus_orders": _orders("onion tomato"),
    "onion_value": 21.0,
    "tomato_value": 13.0,
    "onion_time": 15,
    "tomato_time": 7,
}
# Lines are parted by "|".
LAYOUTS: dict[str, tuple[str, dict[str, Any]]] = {
    "cramped_room": ("XXPXX|O  2O|X1  X|XDXSX", _ONION_SOUP),
    "asymmetric_advantages": ("XXXXXXXXX|O XSXOX S|X   P 1 X|X2  P   X|XXXDXDXXX", _ONION_SOUP),
    "coordination_ring": ("XXXPX|X 1 P|D2X X|O   X|XOSXX", _ONION_SOUP),
    "forced_coordination": ("XXXPX|O X1P|O2X X|D X X|XXXSX", _ONION_SOUP),
    "counter_circuit_o_1order": ("XXXPPXXX|X  2   X|D XXXX S|X  1   X|XXXOOXXX", _ONION_SOUP),
    "counter_circuit": ("XXXPDPXXX|X   2   X|X XXXXX X|X   1   X|XXXOSTXXX", _MIXED_SOUPS),
}
