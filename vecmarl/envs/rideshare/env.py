"""Rideshare behind the masked interface."""

import dataclasses
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.actions import sample_legal
from vecmarl.core.engine import Engine, HookEngine, Info, State
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import check_integer, check_keywords
from vecmarl.core.fused import choose_engine
from vecmarl.core.mdp_info import MDPInfo, check_device
from vecmarl.core.memory import check_fits
from vecmarl.envs.rideshare.columns import ACCEPTED_BY, DEST_Y, PAD, RIDING_BY, Y
from vecmarl.envs.rideshare.config import DEFAULT_TASKS_CAP, MAX_TASKS, Config
from vecmarl.envs.rideshare.demand import make_demand
from vecmarl.envs.rideshare.observations import Observer
from vecmarl.envs.rideshare.rules import Rules
from vecmarl.envs.rideshare.tasks import as_pairs

_KEYWORDS = (
    *("n_envs", "seed", "device", "engine", "copy", "validate", "first_env"),
    *("n_passengers", "schedule", "schedules", "max_tasks"),
    *(field.name for field in dataclasses.fields(Config)),
)


class Rideshare(VectorizedEnvironment):
    """Drivers on a grid claim passengers, fetch them and deliver them for a fare.

    Observation (int32): `self` `[E, A, 4]`, `others` `[E, A, A-1, 4]`, `tasks`
    `[E, A, max_tasks, 8]` and `time` `[E, A, 1]`.
    Action: 0 waits, and `k + 1` takes the next step for row `k` of `tasks`.
    Reward: fares, less the costs of driving, idling and keeping people waiting.
    Ending: truncated at `max_steps`, and never absorbing.

    The rules follow free-range-zoo's. docs/rideshare.md lists the options.
    """

    def __init__(
        self,
        n_envs: int = 1,
        seed: int | None = None,
        *,
        device: torch.device | str = "cpu",
        engine: str = "auto",
        copy: bool = True,
        validate: bool = True,
        first_env: int = 0,
        n_passengers: int | None = None,
        schedule: Any = None,
        schedules: Any = None,
        max_tasks: int | None = None,
        **options: Any,
    ) -> None:
        check_keywords(options, _KEYWORDS)
        config, device = Config(**options), check_device(device)
        self._fused = choose_engine(engine, device) == "fused"
        n_envs, first_env = (
            check_integer("n_envs", n_envs, 1),
            check_integer("first_env", first_env, 0),
        )
        batch = range(first_env, first_env + n_envs)
        demand = make_demand(config, n_passengers, schedule, schedules, batch, device)
        if max_tasks is None:
            max_tasks = min(max(demand.most, 1), DEFAULT_TASKS_CAP)
        max_tasks = check_integer("max_tasks", max_tasks, 1, MAX_TASKS)

        results = config.n_drivers * (33 * max_tasks + 16 * config.n_drivers) + 32 * max_tasks
        kept = results * (3 if copy else 1) + 36 * max_tasks + demand.bytes_per_env
        check_fits(
            n_envs, kept if self._fused else kept + 3 * (results + demand.bytes_per_env), device
        )

        with torch.inference_mode(False):
            self._rules = Rules(config, demand, max_tasks, device)
            self._observer = Observer(self._rules)
        agents = [f"driver_{number + 1}" for number in range(config.n_drivers)]
        action_space: spaces.Space = spaces.Discrete(1 + max_tasks)
        if config.pairs:
            action_space = spaces.MultiDiscrete([max_tasks + 1, 4], start=[0, -1])
        info = MDPInfo(
            self._observer.space,
            action_space,
            horizon=config.max_steps,
            device=device,
            agents=agents,
            groups={"driver": agents},
            state_space=self._observer.state_space,
        )
        super().__init__(
            info,
            n_envs,
            seed=seed,
            copy=copy,
            validate=validate,
            first_env=first_env,
            options=demand.options,
        )

    def sample_actions(self) -> Tensor:
        engine = self._live_engine()
        if self._fused:
            index = engine.sample()
        else:
            bits = self._ledger.sample_streams()._bits(len(self.info.agents))
            index = sample_legal(bits, engine.info["action_mask"])
        return as_pairs(index, engine.info["action_verb"]) if self._rules.config.pairs else index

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

    def _picture(self, state: State, episode: Episode) -> np.ndarray:
        from vecmarl.envs.rideshare.picture import draw

        return draw(self._rules.config, state, int(episode.clock))

    def _configuration(self) -> Any:
        rules = self._rules
        chosen, defaults = vars(rules.config), vars(Config())
        # Defaults are left out, so that a new option does not turn old snapshots away.
        changed = {name: value for name, value in chosen.items() if value != defaults[name]}
        return ["rideshare", changed, rules.max_tasks, rules.demand.configuration]

    def _make_engine(self) -> Engine:
        if not self._fused:
            return HookEngine(self)
        from vecmarl.envs.rideshare.fused import FusedRideshare

        return FusedRideshare(self._ledger, self._actions, self._observer)

    def _sound_state(self, state: State, episode: Episode) -> dict[str, Tensor]:
        rules, count, cursor, end = self._rules, state["count"], state["cursor"], state["end"]
        passengers, since = state["passengers"], state["since"]
        claims, listed = passengers[..., ACCEPTED_BY : RIDING_BY + 1], rules.slots < count[:, None]

        def on_grid(cells: Tensor) -> Tensor:
            return ((cells >= 0) & (cells < rules.grid)).all(-1)

        def has_route(rows: Tensor) -> Tensor:
            return on_grid(rows[..., Y:DEST_Y]) & on_grid(rows[..., DEST_Y:ACCEPTED_BY])

        return {
            "state.drivers": on_grid(state["drivers"]),
            "state.count": (count >= 0) & (count <= rules.max_tasks),
            "state.passengers": torch.where(
                listed, has_route(passengers), (passengers == PAD).all(-1)
            )
            & ((claims == PAD) | ((claims >= 0) & (claims < len(rules.numbers)))).all(-1),
            "state.since": (since >= 0) & (since <= episode.clock[:, None]),
            "state.cursor": (cursor >= 0) & (cursor <= end) & (end <= rules.demand.slots),
            **({"state.trips": has_route(state["trips"])} if "trips" in state else {}),
        }
