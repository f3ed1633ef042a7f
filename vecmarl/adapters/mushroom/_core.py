"""Masked, vectorized collection for MushroomRL 1.10."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mushroom_rl.core import Agent
from tqdm import tqdm

from vecmarl.adapters.mushroom._spaces import IS_VECTORIZED
from vecmarl.adapters.mushroom._streams import Samples, Streams, as_dataset, as_tuples
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError, check_integer
from vecmarl.core.masks import as_tensor
from vecmarl.core.trees import map_leaves

_BARREN_EPISODES = 20


class VectorCore:
    """`Core`'s `learn` and `evaluate` on all environments at once, with one policy for all agents.

    A step is one sample of one agent, so a dataset has exactly the length asked for. An episode is
    one environment's, and gives a trajectory for each agent. Build `agent` with `shared_info(env)`.
    """

    def __init__(
        self,
        agent: Any,
        env: VectorizedEnvironment,
        callbacks_fit: Sequence[Callable[[list[Any]], None]] | None = None,
        callback_step: Callable[[list[Any]], None] | None = None,
        record_dictionary: Mapping[str, Any] | None = None,
    ) -> None:
        if IS_VECTORIZED:
            raise ImportError("MushroomRL 2.0 has a vectorized core: give it to_mushroom(env)")
        self.agent, self.env = agent, env
        self.callbacks_fit, self.callback_step = list(callbacks_fit or []), callback_step
        self._record_dictionary, self._recorder = dict(record_dictionary or {}), None
        self._streams = Streams(env, self._preprocess)

    def learn(
        self,
        n_steps: int | None = None,
        n_episodes: int | None = None,
        n_steps_per_fit: int | None = None,
        n_episodes_per_fit: int | None = None,
        render: bool = False,
        quiet: bool = False,
        record: bool = False,
    ) -> None:
        total = _Quota(n_steps=n_steps, n_episodes=n_episodes)
        per_fit = _Quota(1, n_steps_per_fit=n_steps_per_fit, n_episodes_per_fit=n_episodes_per_fit)
        self._run(total, per_fit, None, render, quiet, record)

    def evaluate(
        self,
        initial_states: Any = None,
        n_steps: int | None = None,
        n_episodes: int | None = None,
        render: bool = False,
        quiet: bool = False,
        record: bool = False,
        get_env_info: bool = False,
    ) -> Any:
        """`initial_states` is a snapshot or a list of its rows, or a pool's initial states."""
        starts = None
        if initial_states is not None:
            if n_steps is not None or n_episodes is not None:
                raise ValueError(
                    "initial_states sets the number of episodes: give nothing beside it"
                )
            starts = _stacked(initial_states)
            n_episodes = len(next(iter(starts.values())) if isinstance(starts, dict) else starts)
        total = _Quota(n_steps=n_steps, n_episodes=n_episodes)
        dataset, info = as_dataset(self._run(total, None, starts, render, quiet, record))
        return (dataset, info) if get_env_info else dataset

    def _run(
        self,
        total: "_Quota",
        per_fit: "_Quota | None",
        starts: Any,
        render: bool,
        quiet: bool,
        record: bool,
    ) -> list[Samples]:
        if record and not render:
            raise ValueError("to record, render must be True as well")
        env, streams, quotas = (
            self.env,
            self._streams,
            [total] if per_fit is None else [total, per_fit],
        )
        queue = np.roll(np.arange(env.number), -env._default_env)
        running = np.zeros(env.number, bool)
        batch: list[Samples] = []
        waiting: Samples = {}
        started = barren = episodes = 0
        filmed = False
        bar = tqdm(total=min(total.limits), dynamic_ncols=True, disable=quiet, leave=False)
        try:
            while not total.is_met:
                if not len(waiting.get("last", ())):
                    room = min(quota.episodes_left for quota in quotas) - running.sum()
                    fresh = queue[~running[queue]][: int(min(room, env.number))]
                    if len(fresh):
                        self._start(fresh, started, starts)
                        running[fresh], started = True, started + len(fresh)
                    rows = queue[running[queue]]
                    due = np.cumsum((streams.acting | streams.open)[rows].sum(1))
                    rows = rows[: np.searchsorted(due, min(q.steps_left for q in quotas)) + 1]
                    if len(rows) < running.sum():  # those that were left out go first next time
                        queue = np.roll(queue, -1 - int((queue == rows[-1]).argmax()))
                    waiting, over = streams.step(rows, self._draw)
                    running &= ~over
                    episodes = int(over.sum())
                    barren = 0 if len(waiting["last"]) else barren + bool(episodes)
                    if barren > _BARREN_EPISODES:
                        raise EnvError(
                            "episode after episode failed before its first step", rows.tolist()
                        )
                    if render and env._default_env in rows:
                        filmed |= self._render(record)
                # A step of several agents may give more than is due. The rest waits its turn.
                count = int(min(len(waiting["last"]), *[quota.steps_left for quota in quotas]))
                batch.append({key: column[:count] for key, column in waiting.items()})
                waiting = {key: column[count:] for key, column in waiting.items()}
                for sample in as_tuples(batch[-1]) if self.callback_step is not None else ():
                    self.callback_step([sample])  # type: ignore[misc]
                completed = 0 if len(waiting["last"]) else episodes
                for quota in quotas:
                    quota.count(count, completed)
                bar.update(count if total.counts_steps else completed)
                if per_fit is not None and per_fit.is_met:
                    self._fit(batch)
                    batch = []
                    per_fit.restart()
        finally:
            bar.close()
            self.agent.stop()
            env.stop()
            if filmed:
                self._recorder.stop()  # type: ignore[attr-defined]
        return batch

    def _start(self, rows: np.ndarray, first_episode: int, starts: Any) -> None:
        state = None
        if starts is not None:
            index = np.zeros(self.env.number, np.int64)
            index[rows] = first_episode + np.arange(len(rows))
            state = map_leaves(lambda column: column[index], starts)
        self.agent.episode_start()
        self._streams.reset(rows, first_episode, state)

    def _fit(self, batch: list[Samples]) -> None:
        dataset, info = as_dataset(batch)
        if dataset:
            self.agent.fit(dataset, **info)
            for callback in self.callbacks_fit:
                callback(dataset)

    def _draw(self, states: np.ndarray) -> np.ndarray:
        agent, policy = self.agent, self.agent.policy
        plain = type(agent).draw_action is Agent.draw_action and agent.phi is None
        if plain and hasattr(policy, "draw_action_t"):
            device = "cuda" if getattr(policy, "use_cuda", False) else "cpu"
            with torch.no_grad():
                actions = policy.draw_action_t(
                    torch.as_tensor(states, dtype=torch.float32, device=device)
                )
            return actions.cpu().numpy()
        agent.next_action = None  # it was chosen for whichever stream was fitted last
        return np.stack([agent.draw_action(state) for state in states])

    def _preprocess(self, states: np.ndarray) -> np.ndarray:
        for preprocessor in self.agent.preprocessors:
            states = np.stack([preprocessor(state) for state in states])
        return states

    def _render(self, record: bool) -> bool:
        frame = self.env.render(record)
        if record:
            if self._recorder is None:
                from mushroom_rl.utils.record import VideoRecorder

                settings = {"fps": max(1, int(1 / self.env.info.dt)), **self._record_dictionary}
                self._recorder = (settings.pop("recorder_class", None) or VideoRecorder)(**settings)
            self._recorder(frame)  # type: ignore[misc]
        return record


class _Quota:
    """A number of steps or a number of episodes, and how much of it is left."""

    def __init__(self, least: int = 0, **limits: int | None) -> None:
        if sum(limit is not None for limit in limits.values()) != 1:
            raise ValueError(f"give exactly one of {' and '.join(limits)}")
        self.limits = [
            math.inf if v is None else check_integer(k, v, least) for k, v in limits.items()
        ]
        self.counts_steps = self.limits[0] < math.inf
        self.restart()

    @property
    def is_met(self) -> bool:
        return min(self.steps_left, self.episodes_left) <= 0

    def restart(self) -> None:
        self.steps_left, self.episodes_left = self.limits

    def count(self, steps: int, episodes: int) -> None:
        self.steps_left -= steps
        self.episodes_left -= episodes


def _stacked(states: Any) -> Any:
    if isinstance(states, Mapping):
        return dict(states)
    if len(states) and isinstance(states[0], Mapping):
        return {key: as_tensor("initial_states", [row[key] for row in states]) for key in states[0]}
    return np.asarray(states)
