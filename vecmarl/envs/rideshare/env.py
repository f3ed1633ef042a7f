"""Rideshare as a `Simulator`, with its tensor code behind the hooks."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.actions import sample_legal
from vecmarl.core.engine import Info, State
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import check_integer
from vecmarl.core.fields import Field
from vecmarl.core.policies import Policy
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.simulator import Simulator
from vecmarl.core.snapshots import Stamps
from vecmarl.core.streams import draw_bits
from vecmarl.envs.rideshare import fields, policies
from vecmarl.envs.rideshare.columns import ACCEPTED_BY, FARE, PAD, Y
from vecmarl.envs.rideshare.config import DEFAULT_TASKS_CAP, Config
from vecmarl.envs.rideshare.demand import make_demand
from vecmarl.envs.rideshare.kernels.entry import RULES, sample_pairs
from vecmarl.envs.rideshare.observations import Observer
from vecmarl.envs.rideshare.rules import Rules
from vecmarl.envs.rideshare.scene import Scene
from vecmarl.envs.rideshare.tasks import as_pairs

# The fingerprint of version 1 holds what differs from these, whatever the defaults become.
_FIRST = dict[str, Any](rules="standard", action_format="index", grid_height=10, grid_width=10)
_FIRST.update(max_steps=100, n_drivers=4, start_positions=[[0, 0], [9, 9], [0, 9], [9, 0]])
_FIRST.update(pool_limit=4, wait_limit=[5, 10, 15], long_wait_time=20, use_pooling_rewards=False)
_FIRST.update(use_diagonal_travel=False, use_fast_travel=False, use_variable_move_cost=True)
_FIRST.update(use_waiting_costs=True, drop_cost=0.0, noop_cost=-1.0, accept_cost=0.0)
_FIRST.update(pool_limit_cost=-2.0, pick_cost=np.float32(-0.1), move_cost=np.float32(-0.8))
_FIRST.update(general_wait_cost=np.float32(-0.1), long_wait_cost=np.float32(-0.2))


class Rideshare(Simulator):
    """Drivers on a grid claim passengers, fetch them and deliver them for a fare.

    Observation (int32): `self` `[E, A, 4]`, `others` `[E, A, A-1, 4]`, `tasks`
    `[E, A, max_tasks, 8]` and `time` `[E, A, 1]`.
    Action: 0 waits, and `k + 1` takes the next step for row `k` of `tasks`.
    Reward: fares, less the costs of driving, idling and keeping people waiting.
    Ending: truncated at `max_steps`, and never absorbing.

    The rules follow free-range-zoo's. docs/rideshare.md lists the options.
    """

    Config = Config
    rules = RULES
    checks_bounds = False
    _grain = 48

    def _configure(self, options: dict[str, Any], batch: range, device: torch.device) -> Any:
        config = super()._configure(options, batch, device)
        demand = make_demand(config, batch, device)
        config.max_tasks = config.max_tasks or min(max(demand.most, 1), DEFAULT_TASKS_CAP)
        self._rules = Rules(config, demand, config.max_tasks, device)
        driver, least, most = fields.ranges(config, demand, config.max_tasks)
        self._least = torch.tensor(least, device=device)
        # Of the global state: for time, then a driver's row, then a passenger's.
        spans = np.concatenate([[config.max_steps], driver, np.maximum(most, -least)])
        scales = torch.tensor(1 / spans.astype(np.float32), device=device)
        self._observer = Observer(self._rules, scales)
        return config

    def fields(self, config: Any) -> dict[str, Field]:
        return fields.declare(config, self._rules.demand, config.max_tasks)

    def mdp(self, config: Any) -> dict[str, Any]:
        agents = [f"driver_{number + 1}" for number in range(config.drivers)]
        return {"horizon": config.max_steps, "agents": agents, "groups": {"driver": agents}}

    def baselines(self) -> dict[str, Policy]:
        found = {name: getattr(policies, name) for name in ("noop", "fifo", "greedy", "pooling")}
        return {**found, "scripted": policies.pooling}

    def sample_actions(self) -> Tensor:
        engine = self._batch().engine
        if isinstance(engine, RuleEngine):
            return engine.sample(sample_pairs if self._config.pairs else None)
        legal = engine.info["action_mask"]
        index = sample_legal(draw_bits(self._ledger.sample_streams(), legal.shape[1]), legal)
        return as_pairs(index, engine.info["action_verb"]) if self._config.pairs else index

    def scene(self, env: int = 0) -> Scene:
        """What a picture shows of that environment."""
        env, state = check_integer("env", env, 0, self.number - 1), self._batch().engine.state
        row = {
            name: state[name][env].cpu().numpy().copy()
            for name in ("drivers", "passengers", "count", "delivered")
        }
        return Scene.of(self._config, SimpleNamespace(**row, clock=self._ledger.rows.clock[env]))

    def _shared(self) -> dict[str, Any]:
        demand = self._rules.demand
        tables = {name: getattr(demand, name) for name in ("trips", "lists", "ranks", "window")}
        tables.update(n_schedules=demand.count, scales=self._observer.scales)
        return {**super()._shared(), **self._config.costs, **tables}

    def _reset(self, episode: Episode) -> State:
        return self._rules.reset(episode)

    def _step(self, state: State, action: Tensor, episode: Episode) -> tuple[State, Tensor, Tensor]:
        state, reward = self._rules.step(state, action, episode.clock)
        return state, reward, torch.zeros_like(episode.clock, dtype=torch.bool)

    def _observe(self, state: State, episode: Episode) -> tuple[State, Info]:
        return self._observer.observe(state, episode.clock)

    def _redraw(self, state: State, episode: Episode) -> State:
        # A fork, so that the seed which began the episode does not give back its true future.
        return self._rules.demand.redraw(state, episode.clock, episode.random.fork())

    def picture(self, config: Any, row: Any) -> np.ndarray:
        from vecmarl.envs.rideshare.picture import draw

        return draw(Scene.of(config, row), config.frame_size)

    def _configuration(self) -> Any:
        chosen = {**vars(self._config), "start_positions": self._config.starts}
        changed = {name: chosen[name] for name, first in _FIRST.items() if chosen[name] != first}
        return ["rideshare", changed, self._rules.max_tasks, self._rules.demand.configuration]

    def _make_stamps(self) -> Stamps:
        demand = ("n_passengers", "schedule", "schedules", "max_tasks")
        return Stamps(self._configuration(), self._settings(*_FIRST, *demand))

    def _sound_state(self, state: State, episode: Episode) -> State:
        sound, passengers = super()._sound_state(state, episode), state["passengers"]
        listed = self._rules.slots < state["count"][:, None]
        cells, claims = passengers[..., Y:ACCEPTED_BY], passengers[..., ACCEPTED_BY:FARE]
        is_whole = (passengers >= self._least) | (passengers == PAD)
        is_whole[..., Y:ACCEPTED_BY] = (cells >= 0) & (cells < self._rules.grid.repeat(2))
        is_whole[..., ACCEPTED_BY:FARE] &= claims < self._config.drivers
        is_whole[..., FARE:] = passengers[..., FARE:] >= self._least[FARE:]
        sound["passengers"] &= torch.where(listed[..., None], is_whole, passengers == PAD)
        sound["since"] &= state["since"] <= episode.clock[:, None]
        sound["cursor"] &= state["cursor"] <= state["end"]
        return sound
