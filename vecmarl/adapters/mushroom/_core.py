"""Masked, vectorized collection for MushroomRL 1.10."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mushroom_rl.algorithms.value import AbstractDQN
from mushroom_rl.core import Agent
from mushroom_rl.policy import Policy, TorchPolicy
from tqdm import tqdm

from vecmarl.adapters.mushroom._masks import MaskedEpsGreedy
from vecmarl.adapters.mushroom._pacing import Quota, Turns
from vecmarl.adapters.mushroom._samples import SampleCollector, Samples, as_dataset, as_tuples
from vecmarl.adapters.mushroom._spaces import IS_VECTORIZED, stacked
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError
from vecmarl.core.trees import Tree, map_leaves

_MAX_EMPTY_EPISODES = 20
_PLAIN_DRAWS = Agent.draw_action, AbstractDQN.draw_action


def _state_keeper(agent: Agent) -> str | None:
    """What holds traces, correlated noise, an episode's weights or a run of steps, if anything."""
    if type(agent).episode_start is not Agent.episode_start:
        return f"{type(agent).__name__}, with its episode_start,"
    if type(agent.policy).reset not in (Policy.reset, TorchPolicy.reset):
        return f"{type(agent.policy).__name__}, with its reset,"
    if getattr(agent, "_n_steps_return", 1) > 1:
        return f"{type(agent).__name__}, with n_steps_return above 1,"
    return None


class VectorCore:
    """`Core`'s `learn` and `evaluate` on all environments at once, with one policy for all agents.

    A step is one sample of one agent, so a dataset has exactly the length asked for. An episode is
    one environment's, and gives a trajectory for each agent. Build `agent` with `shared_info(env)`.
    """

    def __init__(
        self,
        agent: Agent,
        env: VectorizedEnvironment,
        callbacks_fit: Sequence[Callable[[list[Any]], None]] | None = None,
        callback_step: Callable[[list[Any]], None] | None = None,
        record_dictionary: Mapping[str, Any] | None = None,
    ) -> None:
        if IS_VECTORIZED:
            raise ImportError("MushroomRL 2.0 has a vectorized core: give it to_mushroom(env)")
        if (method := _state_keeper(agent)) is not None:
            raise ValueError(
                f"{method} keeps state within an episode, which all of VectorCore's streams would "
                "share. Use MushroomRL's own Core with to_mushroom(env)"
            )
        self.agent, self.env = agent, env
        self.callbacks_fit, self.callback_step = list(callbacks_fit or []), callback_step
        self._record_dictionary = dict(record_dictionary or {})
        self._recorder: Any = None
        self._has_filmed = False
        self._collector = SampleCollector(env, self._preprocess)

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
        total = Quota(n_steps=n_steps, n_episodes=n_episodes)
        per_fit = Quota(1, n_steps_per_fit=n_steps_per_fit, n_episodes_per_fit=n_episodes_per_fit)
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
            starts = stacked(initial_states)
            n_episodes = len(next(iter(starts.values())) if isinstance(starts, dict) else starts)
        total = Quota(n_steps=n_steps, n_episodes=n_episodes)
        dataset, info = as_dataset(self._run(total, None, starts, render, quiet, record))
        return (dataset, info) if get_env_info else dataset

    def _run(
        self,
        total: Quota,
        per_fit: Quota | None,
        starts: Tree,
        render: bool,
        quiet: bool,
        record: bool,
    ) -> list[Samples]:
        if record and not render:
            raise ValueError("to record, render must be True as well")
        quotas = [total] if per_fit is None else [total, per_fit]
        turns = Turns(self.env.number, first=self._collector.batch.default_env)
        batch: list[Samples] = []
        bar = tqdm(total=min(total.limits), dynamic_ncols=True, disable=quiet, leave=False)
        self._has_filmed = False
        try:
            for samples, episodes in self._collect(quotas, turns, starts, render, record):
                batch.append(samples)
                if self.callback_step is not None:
                    for sample in as_tuples(samples):
                        self.callback_step([sample])
                for quota in quotas:
                    quota.count(len(samples["last"]), episodes)
                bar.update(len(samples["last"]) if total.counts_steps else episodes)
                if per_fit is not None and per_fit.is_met:
                    self._fit(batch)
                    batch = []
                    per_fit.restart()
        finally:
            bar.close()
            self.agent.stop()
            self.env.stop()
            if self._has_filmed:
                self._recorder.stop()
        return batch

    def _collect(
        self, quotas: list[Quota], turns: Turns, starts: Tree, render: bool, record: bool
    ) -> Iterator[tuple[Samples, int]]:
        """Samples, never more than a quota has room for, and how many episodes they complete."""
        collector, started, empty = self._collector, 0, 0
        while not quotas[0].is_met:
            fresh = turns.start(min(quota.episodes_left for quota in quotas))
            if len(fresh):
                self._start(fresh, started, starts)
                started += len(fresh)
            due = min(quota.steps_left for quota in quotas)
            rows = turns.choose((collector.acting | collector.open).sum(1), due)
            samples, over = collector.step(rows, self._draw)
            turns.running &= ~over
            empty = 0 if len(samples["last"]) else empty + bool(over.any())
            if empty > _MAX_EMPTY_EPISODES and starts is None:
                raise EnvError("episode after episode failed before its first step", rows.tolist())
            if render and collector.batch.default_env in rows:
                self._render(record)
            # A step of several agents may give more than is due. The rest waits its turn.
            while (due := min(quota.steps_left for quota in quotas)) < len(samples["last"]):
                yield {key: column[: int(due)] for key, column in samples.items()}, 0
                samples = {key: column[int(due) :] for key, column in samples.items()}
                if quotas[0].is_met:
                    return
            yield samples, int(over.sum())

    def _start(self, rows: np.ndarray, first_episode: int, starts: Tree) -> None:
        state = None
        if starts is not None:
            index = np.zeros(self.env.number, np.int64)
            index[rows] = first_episode + np.arange(len(rows))
            state = map_leaves(lambda column: column[index], starts)
        self._collector.reset(rows, first_episode, state)

    def _fit(self, batch: list[Samples]) -> None:
        dataset, info = as_dataset(batch)
        if dataset:
            self.agent.fit(dataset, **info)
            self.agent.next_action = None  # SARSA's, which no other stream may take or learn from
            for callback in self.callbacks_fit:
                callback(dataset)

    def _draw(self, states: np.ndarray) -> np.ndarray:
        agent, policy = self.agent, self.agent.policy
        plain = type(agent).draw_action in _PLAIN_DRAWS and agent.phi is None
        if plain and type(policy).draw_action is MaskedEpsGreedy.draw_action:
            return policy.draw_actions(states)
        if plain and hasattr(policy, "draw_action_t"):
            device = "cuda" if getattr(policy, "use_cuda", False) else "cpu"
            with torch.no_grad():
                actions = policy.draw_action_t(
                    torch.as_tensor(states, dtype=torch.float32, device=device)
                )
            return actions.cpu().numpy()
        return np.stack([agent.draw_action(state) for state in states])

    def _preprocess(self, states: np.ndarray) -> np.ndarray:
        for preprocessor in self.agent.preprocessors:
            states = np.stack([preprocessor(state) for state in states])
        return states

    def _render(self, record: bool) -> None:
        frame = self.env.render(record)
        if record:
            if self._recorder is None:
                from mushroom_rl.utils.record import VideoRecorder

                settings = {"fps": max(1, int(1 / self.env.info.dt)), **self._record_dictionary}
                self._recorder = (settings.pop("recorder_class", None) or VideoRecorder)(**settings)
            self._recorder(frame)
            self._has_filmed = True
