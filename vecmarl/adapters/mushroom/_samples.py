"""Every agent of every environment as a stream of samples for one shared policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vecmarl.adapters._agents import (
    SharedSpace,
    by_group,
    split_metrics,
    to_numpy,
    warn_of_forbidden,
)
from vecmarl.adapters.mushroom._spaces import (
    FIT_KEYWORDS,
    USE_MASKS,
    ActionCodec,
    FlatObservations,
    mushroom_info,
)
from vecmarl.core.endings import endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.reports import check_metric_names
from vecmarl.core.trees import Tree

FIELDS = ("state", "action", "reward", "next_state", "absorbing", "last")
# Columns of equal length: the FIELDS, "trajectory", and metrics under ("info", name).
Samples = dict[Any, np.ndarray]


def shared_info(env: VectorizedEnvironment) -> Any:
    """MushroomRL's `MDPInfo` of one agent, to build the agent that `VectorCore` trains."""
    collector = SampleCollector(env, lambda states: states)
    return mushroom_info(env.info, [collector.sees.space], collector.codec)


class SampleCollector:
    """A sample opens when its agent acts, and closes when it next has to act, or ends."""

    def __init__(
        self, env: VectorizedEnvironment, preprocess: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._internals = Internals(env)
        self.batch = self._internals.batch
        self.env, self.preprocess, info = env, preprocess, env.info
        self.flat = FlatObservations(env)
        advice = "Train one agent with to_mushroom(env, agent=...)"
        self.sees = SharedSpace(info, self.flat.space, advice)
        self.codec = ActionCodec(SharedSpace(info, info.action_space, advice).space)
        shape = (env.number, len(info.agents))
        self.acting, self.open = np.zeros((2, *shape), bool)
        self.trajectory, self.reward = np.zeros(shape, np.int64), np.zeros(shape)
        kind = np.float32 if self.codec.continuous else np.int64
        self.action = np.zeros((*shape, self.codec.size), kind)
        self.state: Any = None  # its shape is the preprocessors' to choose

    def reset(self, rows: np.ndarray, first_episode: int, state: Tree) -> None:
        """`rows` are indices, and their episodes are numbered in that order."""
        mask = np.isin(np.arange(self.env.number), rows)
        obs, info = self.env.reset_all(self.batch.mask(mask), state)
        n_agents = self.acting.shape[1]
        numbers = (first_episode + np.arange(len(rows)))[:, None] * n_agents
        self.trajectory[rows] = numbers + np.arange(n_agents)
        self.open[rows], self.acting[rows] = False, info["agent_mask"].cpu().numpy()[rows]
        if isinstance(state, dict):  # a snapshot's row may have ended already
            self.acting[rows] &= self._internals.episodes.rows.running.cpu().numpy()[rows, None]
        self._see(self._vectors(obs), self.acting & mask[:, None])

    def step(
        self, rows: np.ndarray, draw: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[Samples, np.ndarray]:
        """The samples that closed, and `[E]` flags of the episodes that ended."""
        mask = np.isin(np.arange(self.env.number), rows)
        moving = mask[:, None]
        deciding = self.acting & moving
        if deciding.any():
            self.action[deciding] = draw(self.state[deciding]).reshape(-1, self.codec.size)
        self.reward[deciding] = 0
        self.open |= deciding
        obs, *outcome, info = self.env.step_all(self.batch.mask(mask), self._decoded(deciding))
        seen = self._vectors(obs)
        final = self._vectors(info["final_obs"]) if "final_obs" in info else None
        shared, per_agent = split_metrics(info, self.env)
        check_metric_names([*shared, *per_agent], "MushroomRL's fit", *FIT_KEYWORDS, "unbatched")
        flags = {name: info[name] for name in ("agent_mask", "truncated")}
        (reward, absorbing), flags, shared, per_agent = to_numpy(
            self.env, (tuple(outcome), flags, shared, per_agent)
        )
        terminated, truncated = endings(absorbing, {**flags, **per_agent})
        over = (absorbing | flags["truncated"])[:, None] & moving

        if "invalid_action" in per_agent and per_agent["invalid_action"][deciding].any():
            warn_of_forbidden(USE_MASKS)
        self.reward += reward
        self.open &= ~(self._internals.failures(info).cpu().numpy()[:, None] & moving)
        self.acting = np.where(moving, flags["agent_mask"] & ~over, self.acting)
        last = (terminated | truncated) & moving
        closing = self.open & moving & (self.acting | last)
        self.open &= ~closing
        before = self.state[closing]
        # An agent that goes straight on has two observations: its last, and its next first.
        restarted = closing & last & self.acting & (final is not None)
        self._see(seen if final is None else np.where(restarted[..., None], final, seen), closing)
        after = self.state[closing]
        self._see(seen, self.acting & moving & (~closing | restarted))

        envs = closing.nonzero()[0]
        samples: Samples = {"state": before, "next_state": after}
        rest = {"action": self.action, "reward": self.reward, "absorbing": terminated, "last": last}
        samples.update({name: values[closing] for name, values in rest.items()})
        samples["trajectory"] = self.trajectory[closing]
        samples.update({("info", name): values[envs] for name, values in shared.items()})
        samples.update({("info", name): values[closing] for name, values in per_agent.items()})
        if self._internals.reporter.has_unbatched():
            samples["info", "unbatched"] = np.array(self.env.unbatched, object)[envs]
        return samples, over[:, 0]

    def _vectors(self, obs: Tree) -> np.ndarray:
        """`[E, A, D]`."""
        return self.sees.join(self.flat(obs)).cpu().numpy()

    def _see(self, seen: np.ndarray, which: np.ndarray) -> None:
        if self.state is None or which.any():
            states = self.preprocess(seen[which] if which.any() else seen[0, :1].copy())
            if self.state is None:
                self.state = np.zeros((*which.shape, *states.shape[1:]), states.dtype)
            self.state[which] = states

    def _decoded(self, deciding: np.ndarray) -> Tree:
        """An absent agent's earlier action may be forbidden by now."""
        action = np.where(deciding[..., None], self.action, 0)
        return by_group(self.batch.actions.tree, self.codec.decode(action, deciding.shape))


def as_tuples(samples: Samples) -> list[tuple[Any, ...]]:
    columns = [samples[name] for name in FIELDS]
    return list(zip(*[column.tolist() if column.ndim == 1 else column for column in columns]))


def as_dataset(chunks: list[Samples]) -> tuple[list[tuple[Any, ...]], dict[str, list[Any]]]:
    """Trajectories laid end to end, and their metrics. One that is cut short ends as `last`."""
    chunks = [chunk for chunk in chunks if len(chunk["last"])]
    if not chunks:
        return [], {}
    order = np.argsort(np.concatenate([chunk["trajectory"] for chunk in chunks]), kind="stable")
    joined = {}
    columns = {key: column for chunk in chunks for key, column in chunk.items()}
    for key, like in columns.items():  # a pool does not report every metric at every step
        parts = [
            c[key] if key in c else np.zeros((len(c["last"]), *like.shape[1:]), like.dtype)
            for c in chunks
        ]
        joined[key] = np.concatenate(parts)[order]
    joined["last"] |= np.diff(joined["trajectory"], append=-1) != 0
    metrics = {key[1]: list(column) for key, column in joined.items() if isinstance(key, tuple)}
    return as_tuples(joined), metrics
