"""Whatever a rule reads is hashed by its content, or refused by its name."""

import collections
import enum
import functools
import math
import types

import numba
import numpy as np
import pytest

from tests.helpers import play
from tests.rules.sandbox import after, simulator


def helper_of(number):
    return lambda: number


def with_defaults(number):
    def by_place(value=number):
        return value

    def by_name(*, helper=helper_of(number)):  # noqa: B008
        return helper()

    return by_place, by_name


def module_of(number):
    module = types.ModuleType("prices")
    module.PRICE = number
    return module


class Quiet(int):
    def __repr__(self):
        return "quiet"


@pytest.mark.parametrize(
    ("expression", "make"),
    [
        ("VALUE.PRICE", module_of),
        ("VALUE.price", lambda number: types.SimpleNamespace(price=number)),
        ("a[VALUE].sum() * 0 + len(a[VALUE])", slice),
        ("len(VALUE)", range),
        ("VALUE[0][0]", lambda number: [[number]]),
        ("VALUE[0]()", lambda number: (helper_of(number),)),
        ("VALUE[0]()", with_defaults),
        ("VALUE[1]()", with_defaults),
        ("VALUE()", lambda number: numba.njit(helper_of(number))),
        ("VALUE + 0", Quiet),
        ("VALUE.A.value", lambda number: enum.Enum("Kind", {"A": number})),
        ("1 + (VALUE.A == 1)", lambda number: (enum.Enum, enum.IntEnum)[number - 1]("Kind", "A")),
        ("VALUE().a", lambda number: collections.namedtuple("Pair", "a", defaults=[number])),
        ("VALUE[-1]", lambda number: np.array([0] * 200_000 + [number])),
        ("VALUE(x * 3)", lambda number: (math.floor, math.ceil)[number - 1]),
    ],
)
def test_an_edit_takes_effect_however_the_rule_reaches_it(expression, make):
    assert [after(f"row.x = {expression}", VALUE=make(number))["x"] for number in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("expression", "value", "cause"),
    [
        ("(VALUE if i else VALUE).PRICE", module_of(1), "is a module"),
        ("scaled(VALUE)", types.SimpleNamespace(), "is a SimpleNamespace"),
        ("VALUE(x)", numba.vectorize(lambda x: x), "take its decorator off"),
        ("VALUE(x)", functools.partial(abs), "cannot be called"),
        ("abs(VALUE)", 1j, "is a complex"),
        ("VALUE[1]", {1: 2}, "is a dict"),
        ("VALUE[0][1]", ({1: 2},), "is a dict"),
        ("VALUE[0]", np.array([None]), "is a ndarray"),
    ],
)
def test_what_cannot_be_hashed_is_refused_by_name(expression, value, cause):
    with pytest.raises(TypeError, match=f"VALUE .*{cause}"):
        simulator(f"row.x = {expression}", VALUE=value, scaled=lambda value: 1)()


@pytest.mark.parametrize("engine", ["fused", "python"])
def test_writing_to_a_large_constant_changes_no_environment(engine):
    old = np.ones(300_000)
    line = "row.reward[0] = TABLE[i]"
    env, copied = simulator(line, TABLE=old)(engine=engine), simulator(line, TABLE=old.copy())
    old[:] = 5
    assert [play(each, 1)[1][1][0, 0] for each in (env, copied(engine=engine))] == [1, 1]
