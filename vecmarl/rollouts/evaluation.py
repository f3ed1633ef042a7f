"""`evaluate`: one episode for each seed."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError, check_integer
from vecmarl.core.internals import Internals
from vecmarl.core.masks import as_seeds
from vecmarl.core.memory import check_fits
from vecmarl.core.policies import Policy
from vecmarl.core.trees import Tree
from vecmarl.rollouts.acting import Options, act, check_policy, next_options
from vecmarl.rollouts.memory import Memory
from vecmarl.rollouts.results import Episodes
from vecmarl.rollouts.tally import NO_METRICS, Tally

MAX_SEEDS = 10_000_000
_TRIES = 3


@torch.no_grad()
def evaluate(
    env: VectorizedEnvironment,
    policy: Policy | None,
    seeds: Iterable[int],
    *,
    max_steps: int | None = None,
    options: Options = None,
    memory: Tree = None,
) -> Episodes:
    """Plays one episode for each seed, and returns them in that order.

    A row takes the next seed when its episode ends, so the batch may have any size. An episode
    that a pool's failure cuts short is played again. Training goes on afterwards as if nothing
    had been scored, except that a pool loses the episodes that were under way in the rows it used.

    Args:
        policy: `policy(obs, info) -> action` on the whole batch, or `None` for random legal play.
            `info["episode_start"]` flags the rows that have just been reset.
        max_steps: ends an episode there, for an environment that might never end it.
        options, memory: as `Collector` takes them. An option may also have a value for each seed.
    """
    everyone = Internals(env).batch.all_rows
    check_policy(policy)
    limit = 2**62 if max_steps is None else check_integer("max_steps", max_steps, 1)
    wanted = _read_seeds(seeds, everyone.device)
    size = 2 * env.info.metrics.bytes_per_env(lambda name: name not in NO_METRICS)
    check_fits(len(wanted), size, everyone.device, f"scoring {len(wanted):,} seeds")
    with Internals(env).scoring(torch.arange(env.number, device=everyone.device) < len(wanted)):
        return _play(env, policy, wanted, limit, options, Memory(env, memory))


def _play(
    env: VectorizedEnvironment,
    policy: Policy | None,
    wanted: Tensor,
    limit: int,
    options: Options,
    memory: Memory,
) -> Episodes:
    nobody = ~Internals(env).batch.all_rows
    waiting, tries = deque(range(len(wanted))), Counter[int]()
    playing, places = nobody, torch.zeros_like(nobody, dtype=torch.int64)
    tally, finished, starting = Tally(env), [], nobody
    free = list(range(n_rows := min(env.number, len(wanted))))
    while waiting or len(free) < n_rows:
        if waiting and free:
            rows, free = free[: len(waiting)], free[len(waiting) :]
            places[rows] = places.new_tensor([waiting.popleft() for _ in rows])
            starting = nobody.clone()
            starting[rows] = True
            playing = playing | starting
            tally.clear(starting)
            memory.clear(starting)
            given = _by_row(env, next_options(options), len(wanted), places)
            obs, info = env.reset_all(starting, seeds=wanted[places], **given)
        action, extras = act(env, policy, obs, {**info, "episode_start": starting, **memory.held})
        tally.count_actors(info)
        remembered = memory.take(extras)
        obs, reward, absorbing, info = env.step_all(playing, action)
        memory.keep(remembered)
        memory.clear_restarted(info)
        tally.count(reward, info)
        starting = nobody
        ended = playing & (absorbing | info["truncated"] | (tally.lengths >= limit))
        if ended.any():
            failed = ended & Internals(env).failures(info)
            for row in failed.nonzero()[:, 0].tolist():
                waiting.append(place := int(places[row]))
                tries[place] += 1
                if tries[place] == _TRIES:
                    seed = int(wanted[place])
                    raise EnvError(f"the episode of seed {seed} failed {_TRIES} times", [row])
            whole = (ended & ~failed).nonzero()[:, 0]
            tally.file(whole, info, ended)
            finished.append(places[whole])
            playing = playing & ~ended
            free += ended.nonzero()[:, 0].tolist()
    return tally.take(info, torch.cat(finished).argsort())()


def _by_row(
    env: VectorizedEnvironment, given: dict[str, Any], n_seeds: int, places: Tensor
) -> dict[str, Any]:
    """Where an option has a value for each seed, each row gets that of the seed that it plays."""
    declared = Internals(env).episodes.declared

    def own(name: str, values: Any) -> Any:
        axes = len(declared[name].shape) if name in declared else 0
        is_listed = isinstance(values, list) or getattr(values, "ndim", 0) > axes
        if not is_listed or len(values) != n_seeds or (axes and np.ndim(values) <= axes):
            return values
        rows = places.tolist()
        return [values[row] for row in rows] if isinstance(values, list) else values[rows]

    return {key: {name: own(name, v) for name, v in each.items()} for key, each in given.items()}


def _read_seeds(seeds: Any, device: torch.device) -> Tensor:
    if not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) != 1:
        raise TypeError(
            f"seeds must be one for each episode, such as range(100): got {seeds!r:.80}"
        )
    listed: Any = seeds if hasattr(seeds, "__getitem__") else list(seeds)
    return as_seeds(listed, check_integer("the number of seeds", len(listed), 1, MAX_SEEDS), device)
