"""The random streams and `sample_actions` in compiled code, bit for bit those of torch."""

from typing import Any

import numpy as np

from vecmarl.core.episodes import RESET, SAMPLES, STEP, Rows
from vecmarl.core.kernels.compiler import inline, kernel
from vecmarl.core.streams import GOLDEN, MIX_1, MIX_2


@inline
def derive(key: int, number: int) -> Any:
    """`streams.derive`. Unsigned, because signed overflow is undefined in compiled code."""
    bits = np.uint64(key) + np.uint64(np.int64(number) + 1) * np.uint64(np.int64(GOLDEN))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(np.int64(MIX_1))
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(np.int64(MIX_2))
    return np.int64(bits ^ (bits >> np.uint64(31)))


@inline
def to_uniform(bits: int) -> Any:
    return np.float32(np.int32(np.uint64(bits) >> np.uint64(40))) * np.float32(2.0**-24)


@inline
def to_integer(bits: int, count: int) -> Any:
    return (np.int64(np.uint64(bits) >> np.uint64(32)) * count) >> 32


@inline
def episode_key(ledger: Rows, env: int, purpose: int) -> Any:
    return derive(derive(ledger.key[env], ledger.episode[env]), purpose)


@inline
def reset_key(ledger: Rows, env: int) -> Any:
    """The key of `episode.random` in `_reset` and `_redraw`."""
    return episode_key(ledger, env, RESET)


@inline
def step_key(ledger: Rows, env: int) -> Any:
    """The key of `episode.random` in `_step`."""
    return derive(episode_key(ledger, env, STEP), ledger.clock[env])


@inline
def _next_sample_key(ledger: Rows, env: int) -> Any:
    key = derive(derive(ledger.key[env], SAMPLES), ledger.samples[env])
    ledger.samples[env] += 1
    return derive(key, 0)


@kernel
def sample_legal(ledger: Rows, legal: np.ndarray, action: np.ndarray) -> None:
    """`actions.sample_legal` into `action` `[E, A]`."""
    for env in range(legal.shape[0]):
        key = _next_sample_key(ledger, env)
        for agent in range(legal.shape[1]):
            allowed = legal[env, agent]
            count = 0
            for choice in range(len(allowed)):
                count += allowed[choice]
            left = to_integer(derive(key, agent), count)
            choice = 0
            while choice < len(allowed) - 1 and left >= allowed[choice]:
                left -= allowed[choice]
                choice += 1
            action[env, agent] = choice


@kernel
def sample_box(ledger: Rows, low: np.ndarray, high: np.ndarray, action: np.ndarray) -> None:
    """`ActionLeaf.sample` of a bounded float32 vector into `action` `[E, A, N]`."""
    size = len(low)
    for env in range(action.shape[0]):
        key = _next_sample_key(ledger, env)
        for agent in range(action.shape[1]):
            for i in range(size):
                value = to_uniform(derive(key, agent * size + i)) * (high[i] - low[i]) + low[i]
                action[env, agent, i] = min(value, high[i])
