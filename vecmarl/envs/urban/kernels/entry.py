"""The rules of one environment. `config.stages` lets a scenario's tensor hooks come between."""

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple

from vecmarl.core.driver import Rules
from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.table import can_share
from vecmarl.envs.urban import scenarios
from vecmarl.envs.urban.kernels import (
    admission,
    coverage,
    flight,
    goals,
    hotspots,
    mobile,
    offloading,
    senses,
)

FLY, SENSE, GROUND = 1, 2, 4
# Each stands in for a hook of the scenario.
STAGES = {"reset": 8, "move_users": 16, "step": 32, "features": 64, "global_features": 128}
BEGIN, MOVE, PAY, FEATURES, GLOBAL_FEATURES = STAGES.values()


def _nothing(config: Shared, row: Row) -> None:
    pass


class _TaskRules(Rules):
    def __reduce__(self) -> tuple[Any, ...]:
        """Closures cannot be pickled."""
        return _rules_of, (next(base for base in _TASKS if _rules_of(base) is self),)


def _rules_of(base: type) -> Rules:
    return _RULES[_TASKS[base]]


def _rules(task: ModuleType) -> Rules:
    """`task` has a function `(config, row)` for each hook that its scenario fills in."""
    begin, move, pay, show, show_all = (getattr(task, hook, _nothing) for hook in STAGES)

    def reset(config: Shared, row: Row, random: Random) -> None:
        flight.start(config, row, random)
        if config.stages & BEGIN:
            begin(config, row)

    def step(config: Shared, row: Row, random: Random) -> None:
        if config.stages & FLY:
            flight.fly(config, row)
            row.key = random.key()
        if config.stages & MOVE:
            move(config, row)
        _sense(config, row, random)
        if config.stages & PAY:
            pay(config, row)
        row.absorbing = False
        for uav in range(len(row.position)):
            row.absorbing |= row.collided[uav] | (row.battery[uav] <= 0)

    def observe(config: Shared, row: Row, random: Random) -> None:
        if config.stages & FEATURES:
            show(config, row)
        senses.observe_fleet(config, row)
        if config.stages & GROUND:
            senses.observe_ground(config, row)
        if config.stages & GLOBAL_FEATURES:
            show_all(config, row)

    return _TaskRules(reset, step, observe, _sense)


def _sense(config: Shared, row: Row, random: Random) -> None:
    if config.stages & SENSE:
        senses.sense(config, row)


class Twin(NamedTuple):
    """Rules that do what some hooks of a scenario do.

    shared: what they read of `config`, beside the simulation's own.
    spare: further fields that they need.
    """

    rules: Rules
    hooks: frozenset[str]
    shared: dict[str, Any]
    spare: dict[str, Any]


_TASKS = {
    scenarios.Navigation: senses,
    scenarios.Coverage: coverage,
    scenarios.MobileUsers: mobile,
    scenarios.LidarNavigation: goals,
    scenarios.Offloading: offloading,
    scenarios.AdvancedPhysics: offloading,
    scenarios.HotspotOffloading: admission,  # before its base
    scenarios.HotspotCoverage: hotspots,
}
_RULES = {task: _rules(task) for task in _TASKS.values()}


def keeps(scenario: scenarios.Scenario, base: type, *names: str) -> bool:
    return all(getattr(type(scenario), name) is getattr(base, name) for name in names)


def twin_of(scenario: scenarios.Scenario, config: Any, declared: dict[str, Any]) -> Twin:
    """For the hooks that a subclass has left alone, if `step` and its helpers are among them."""
    for base, task in _TASKS.items():
        helpers = [name for name in dir(base) if name[0] == "_" != name[1]]
        if not (isinstance(scenario, base) and keeps(scenario, base, "step", *helpers)):
            continue
        derived = task.derived(scenario) if hasattr(task, "derived") else {}
        spare = task.spare(scenario, config) if hasattr(task, "spare") else {}
        taken = [(spare.pop(name), declared[name]) for name in spare.keys() & declared.keys()]
        if derived is None or any(
            (len(a.shape), a.dtype) != (len(b.shape), b.dtype) for a, b in taken
        ):
            break
        hooks = frozenset(n for n in STAGES if hasattr(task, n) and keeps(scenario, base, n))
        options = dataclasses.fields(base) if dataclasses.is_dataclass(base) else ()
        shared = {option.name: getattr(scenario, option.name) for option in options} | derived
        return Twin(_RULES[task], hooks, {n: v for n, v in shared.items() if can_share(v)}, spare)
    return Twin(_RULES[senses], frozenset(), {}, {})
