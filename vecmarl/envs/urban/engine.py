"""Running the rules, and between their stages those hooks of a scenario that have no twin."""

from typing import Any

from vecmarl.core.driver import OBSERVE, RESET, RESTORE, STEP, TICK
from vecmarl.core.kernels.kernel import Chosen
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.streams import next_draw
from vecmarl.envs.urban.chosen_rows import ListedRows, MaskedRows
from vecmarl.envs.urban.kernels.entry import (
    BEGIN,
    FEATURES,
    FLY,
    GLOBAL_FEATURES,
    GROUND,
    MOVE,
    PAY,
    SENSE,
    STAGES,
    keeps,
)
from vecmarl.envs.urban.kernels.senses import CITY_WIDTH
from vecmarl.envs.urban.observation import Observer
from vecmarl.envs.urban.scenarios import Scenario


class UrbanEngine(RuleEngine):
    varying = ("stages", "draw")

    def __init__(self, observer: Observer, twinned: frozenset[str], *arguments: Any) -> None:
        self.observer, self.rules, scenario = observer, observer.rules, observer.rules.scenario
        filled = {name for name in (*STAGES, "is_over") if not keeps(scenario, Scenario, name)}
        self._hooks = (filled | {"step"}) - twinned
        self._twinned = sum(STAGES[name] for name in twinned)
        self._ground = GROUND if "move_users" in filled | twinned else 0
        super().__init__(*arguments)
        self.reads_mask_first &= not self._hooks
        self.moves_at_once &= not self._hooks

    def reset_rows(self, rows: Chosen) -> None:
        verbs = RESET
        if "reset" in self._hooks and len(rows):
            self.launch(rows, RESET, stages=0)
            world, verbs = self._world(rows), 0
            world.keep("reset", self.rules.scenario.reset(world, world.streams()))
        self._finish(rows, verbs | RESTORE, SENSE | GROUND | self._twinned & BEGIN)

    def step_rows(self, rows: Chosen) -> None:
        hooks, scenario, reward, draw = self._hooks, self.rules.scenario, None, 0
        stages = FLY | SENSE | self._ground | self._twinned & (MOVE | PAY)  # those still to run
        if hooks.isdisjoint(("move_users", "step", "is_over")) or not len(rows):
            self._finish(rows, STEP | TICK, stages)
            return
        world = self._world(rows)
        if "move_users" in hooks or "step" in hooks:
            self.launch(rows, STEP, stages=FLY if "move_users" in hooks else FLY | SENSE)
            random, stages = world.streams(), stages & ~FLY
        if "move_users" in hooks:
            world.keep("move_users", scenario.move_users(world, random))
            if "step" in hooks:
                self.launch(rows, STEP, stages=SENSE)
            else:
                draw = next_draw(random)[1]
        if "step" in hooks:
            changes, reward = scenario.step(world, random)
            reward = reward.clone()  # it may be an entry of the state that is about to change
            world.keep("step", changes)
            stages &= GROUND
        if "is_over" in hooks:
            self.launch(rows, STEP, stages=stages, draw=draw)
            if (over := scenario.is_over(world)) is not None:
                absorbing = self.ledger.rows.absorbing
                world.write("is_over", absorbing, world.read(absorbing) | over)
        self._finish(rows, TICK if "is_over" in hooks else STEP | TICK, stages, draw)
        if reward is not None:
            world.write("the reward", self.reward, reward)

    def restore_rows(self, rows: Chosen, redraw: bool) -> None:
        self._finish(rows, 0, GROUND)

    def _world(self, rows: Chosen) -> MaskedRows:
        return (ListedRows if self.is_on_host else MaskedRows)(self, self.rules, rows)

    def _finish(self, rows: Chosen, verbs: int, stages: int, draw: int = 0) -> None:
        stages |= self._twinned & (FEATURES | GLOBAL_FEATURES)
        self.launch(rows, verbs | OBSERVE, stages=stages, draw=draw)
        if self._hooks.isdisjoint(("features", "global_features")) or not len(rows):
            return
        world = self._world(rows)
        features, global_features = self.observer.scenario_features(world)
        own, whole = self.tensors["own"], self.tensors["whole"]
        first_user = CITY_WIDTH + own[0].numel()
        if features is not None:
            for target in (own, whole[:, CITY_WIDTH:first_user].view(own.shape)):
                world.write("features", target[..., self.observer.shared_width :], features)
        if global_features is not None:
            last = whole[:, first_user + 3 * self.rules.config.n_users :]
            world.write("global_features", last, global_features)
