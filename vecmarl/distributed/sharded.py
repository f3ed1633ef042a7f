"""The driver's side: the masked interface over Ray actors."""

import dataclasses
import functools
import logging
import secrets
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from vecmarl import registry
from vecmarl.core import snapshots
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_choice, check_integer, check_number, failure, report
from vecmarl.core.masks import EnvMask, Seeds, as_seeds, as_tensor
from vecmarl.core.memory import check_fits
from vecmarl.core.options import check_options
from vecmarl.core.trees import Info, Tree, leaves, map_leaves
from vecmarl.distributed.actors import Actors
from vecmarl.distributed.latest import LatestResults
from vecmarl.distributed.shard import to_arrays

MAX_SHARDS = 4096
_ALWAYS_KEPT = ("reward", "absorbing", "truncated")
_CPU = torch.device("cpu")
_log = logging.getLogger("vecmarl.distributed")


class Sharded(VectorizedEnvironment):
    """`vecmarl.make(name, n_envs, **options)` over `n_shards` actors, with the same results.

    Results are on the CPU. An actor that dies, raises or gives no answer within `timeout` fails
    its rows as a pool's worker does, and resetting them rebuilds it.

    Args:
        address: a Ray cluster. By default it is the one that Ray is connected to, or
            `RAY_ADDRESS`, or else a local instance on loopback. A process can use only one.
        actor_options: Ray's, such as `{"num_cpus": 4}`, which is also a shard's number of threads.
    """

    _loses_steps = True

    def __init__(
        self,
        name: str,
        n_envs: int,
        n_shards: int,
        *,
        seed: int | None = None,
        timeout: float = 60.0,
        on_failure: str = "raise",
        address: str | None = None,
        actor_options: Mapping[str, Any] | None = None,
        copy: bool = True,
        first_env: int = 0,
        **options: Any,
    ) -> None:
        n_envs = check_integer("n_envs", n_envs, 1)
        n_shards = min(check_integer("n_shards", n_shards, 1, MAX_SHARDS), n_envs)
        self._timeout = check_number("timeout", timeout, 0.001)
        self._raises = check_choice("on_failure", on_failure, ("raise", "truncate")) == "raise"
        seed = secrets.randbits(64) if seed is None else seed
        factory = functools.partial(registry.find_factory(name), seed=seed, **options)
        config = dict(options)
        if registry.is_simulator(name):
            # Mistakes show at once, and the schedule is held against the whole batch.
            config = factory(
                n_envs=n_envs, first_env=first_env, device="meta", engine="auto"
            ).config
            factory = functools.partial(factory, copy=False)
        vars(self).setdefault("config", config)
        self._repr_options = {"name": name, "n_shards": n_shards}
        edges = [n_envs * shard // n_shards for shard in range(n_shards + 1)]
        self._spans = [slice(*pair) for pair in pairwise(edges)]
        recipes = [
            cloudpickle.dumps(
                functools.partial(factory, n_envs=s.stop - s.start, first_env=first_env + s.start)
            )
            for s in self._spans
        ]
        self._actors = actors = Actors(recipes, address, actor_options or {})
        self._close_actors = weakref.finalize(self, actors.close)
        try:
            built = self._first_build()
            info, declared, reply = built[0]["value"]
            self._row_bytes = sum(part[:1].nbytes for _, part in leaves(reply["rows"]))
            check_fits(n_envs, 3 * self._row_bytes, _CPU)
            validate = options.get("validate", True)
            info = dataclasses.replace(info, device=_CPU)
            super().__init__(
                info, n_envs, copy=copy, validate=validate, first_env=first_env, options=declared
            )
            self._latest = LatestResults(self._episodes, reply["rows"], len(info.agents))
            for shard, answer in built.items():
                self._latest.update(self._spans[shard], answer["value"][-1])
            self.info.metrics.learn(self._latest.results()[1])
        except BaseException:
            self._close_actors()
            raise
        self._starting = np.zeros(n_envs, bool)  # the rows that the call in flight resets
        self._unreported: dict[int, str] = {}
        self._abandoned = np.zeros(n_envs, bool)  # of which their shards do not know yet

    def reset_all(
        self,
        env_mask: EnvMask = None,
        state: Any = None,
        *,
        seeds: Seeds | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        mask = self._ready(env_mask)
        choices: dict[str, Any] = {}
        if seeds is not None:
            choices["seeds"] = as_seeds(seeds, self.number, _CPU)
        if options is not None:
            choices["options"] = check_options(
                options, self._episodes.declared, mask, self._batch.validates
            )
        if state is not None:
            snapshots.entry(state, "version", self._episodes.rows.key)
            choices["state"] = {name: as_tensor(name, value) for name, value in state.items()}
            for name, value in choices["state"].items():
                snapshots.entry(state, name, value.new_empty(self.number, *value.shape[1:]))
        chosen, choices = mask.numpy(), to_arrays(choices)

        def share(span: slice, *names: str) -> tuple[Any, ...]:
            own = map_leaves(lambda values: values[span], choices)
            return chosen[span], *[own.get(name) for name in names]

        shards = self._rebuilt(chosen)
        if state is not None:
            trials = self._ask("try_restore", shards, lambda span: share(span, "state"))
            for shard, reply in trials.items():
                if (refusal := reply["value"]) is not None:
                    first = self._spans[shard].start
                    raise type(refusal)(f"in the shard whose row 0 is row {first}: {refusal}")
        self._starting = chosen
        self._ask("reset", shards, lambda span: share(span, "state", "seeds", "options"))
        return self._report(self._batch.hand_over(self._latest.results()))

    def step_all(self, env_mask: EnvMask, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        active = self._episodes.active(self._ready(env_mask), self._batch.validates)
        taken = to_arrays(self._batch.actions.check(action, active, self._batch.validates))
        moving, latest = active.numpy(), self._latest
        latest.reward.fill(0)
        self._ask(
            "step",
            self._shards_of(moving),
            lambda span: (moving[span], map_leaves(lambda a: a[span], taken)),
        )
        obs, info = latest.results()
        results = (obs, torch.from_numpy(latest.reward), self._episodes.rows.absorbing, info)
        return self._report(self._batch.hand_over(results))

    def rollout(
        self, policy: Callable[[Tree, Info], Tree] | None, n_steps: int, *, keep: Sequence[str] = ()
    ) -> dict[str, Tree]:
        """Runs `policy(obs, info)`, or random actions, inside the shards, with no round trips.

        Before each step, rows that are not in an episode are reset. The result holds `reward`,
        `absorbing`, `truncated` and `failed` as `[n_steps, E, ...]`, and whatever `keep` names of
        `obs`, `info`, `action` and `next_obs`. The timeout holds for each hundred steps.
        """
        everyone = self._ready(None).numpy()
        n_steps = check_integer("n_steps", n_steps, 1)
        if policy is not None and not callable(policy):
            raise TypeError(f"policy must be callable or None, got {policy!r:.80}")
        names = [keep] if isinstance(keep, str) else keep
        extra = [
            check_choice("entry", name, ("obs", "info", "action", "next_obs")) for name in names
        ]
        copies = 2 * len(set(extra) - {"action"})
        size = self.number * (copies * self._row_bytes + 16 * len(self.info.agents))
        check_fits(n_steps, size, _CPU, f"n_steps={n_steps:,} of {self.number:,} environments")
        arguments = cloudpickle.dumps(policy), n_steps, (*_ALWAYS_KEPT, *extra), self._batch.copies
        shards = self._rebuilt(everyone)
        self._starting = everyone
        replies = self._ask("rollout", shards, lambda _: arguments, max(1, n_steps / 100))
        failed = torch.from_numpy(self._latest.failed).repeat(n_steps, 1)
        nothing = {
            "reward": torch.zeros(*failed.shape, len(self.info.agents)),
            "absorbing": failed & False,
        }
        history = self._joined(replies, axis=1) if replies else nothing
        history.update(truncated=history.get("truncated", failed) | failed, failed=failed)
        return self._report(history)

    def sample_actions(self) -> Tree:
        replies = self._ask("sample", self._shards_of(self._ready(None).numpy()))
        return self._joined(replies) if replies else self._batch.actions.idle()

    def seed(self, seed: int | None) -> None:
        shards = self._shards_of(self._ready(None).numpy())
        seed = secrets.randbits(64) if seed is None else seed
        self._episodes.seed(seed)  # for the shards that are waiting to be rebuilt
        self._ask("seed", shards, lambda _: (seed,))

    def snapshot(self) -> dict[str, Tensor]:
        everyone = self._ready(None).numpy()
        replies = self._ask("snapshot", self._shards_of(everyone))
        self._require_states(everyone)
        return self._joined(replies)

    def close(self) -> None:
        super().close()
        self._close_actors()

    def __reduce__(self) -> Any:
        raise TypeError("Sharded owns actors, so it cannot be pickled or copied: use snapshot()")

    def _render_rows(self, rows: list[int]) -> np.ndarray:
        chosen = self._ready(np.isin(np.arange(self.number), rows)).numpy()
        shards = self._shards_of(chosen if rows else ~chosen)
        replies = self._ask("render", shards, lambda span: (chosen[span],))
        self._require_states(chosen)
        return np.concatenate([reply["value"] for reply in replies.values()])

    def _first_build(self) -> dict[int, Any]:
        for shard in range(len(self._spans)):
            self._actors.start(shard, None, self._timeout)
        built, faults = self._actors.collect()
        self._actors.settle()
        for shard, fault in faults.items():
            if isinstance(cause := getattr(fault, "cause", None), (ValueError, TypeError)):
                raise cause from fault
            span = self._spans[shard]
            raise failure(dict.fromkeys(range(span.start, span.stop), str(fault)))
        return built

    def _ready(self, env_mask: EnvMask) -> Tensor:
        self._batch.check_open()
        self._collect()
        if (lost := self._abandoned).any():
            self._ask("abandon", self._shards_of(lost), lambda span: (lost[span],))
            lost.fill(False)
        return self._batch.mask(env_mask)

    def _abandon(self, rows: Tensor) -> None:
        super()._abandon(rows)
        self._abandoned |= rows.numpy()

    def _shards_of(self, rows: np.ndarray) -> list[int]:
        return [shard for shard, span in enumerate(self._spans) if rows[span].any()]

    def _rebuilt(self, rows: np.ndarray) -> list[int]:
        """The shards of these rows, started anew where they had failed."""
        shards = self._shards_of(rows)
        for shard in shards:
            if self._actors.handles[shard] is None:
                span = self._spans[shard]
                episodes = {
                    name: kept.numpy()[span] for name, kept in self._episodes.tensors().items()
                }
                self._actors.start(shard, episodes, self._timeout)
        self._starting = rows
        self._collect()
        return shards

    def _ask(
        self,
        method: str,
        shards: Iterable[int],
        arguments: Callable[[slice], tuple[Any, ...]] = lambda _: (),
        patience: float = 1.0,
    ) -> dict[int, Any]:
        for shard in shards:
            if self._actors.handles[shard] is not None:
                self._actors.send(
                    shard, method, arguments(self._spans[shard]), self._timeout * patience
                )
        return self._collect()

    def _collect(self) -> dict[int, Any]:
        replies, faults = self._actors.collect()
        for shard, reply in replies.items():
            span = self._spans[shard]
            if "rows" in reply:
                self._latest.revive(span.start + self._starting[span].nonzero()[0])
            self._latest.update(span, reply)
        for shard, fault in faults.items():
            self._actors.end(shard)
            lost = self._latest.fail(self._spans[shard], self._starting)
            self._unreported.update(dict.fromkeys(lost, f"shard {shard}: {fault}"))
        self._actors.settle()
        self._starting = np.zeros_like(self._starting)
        return replies

    def _joined(self, replies: dict[int, Any], axis: int = 0) -> Tree:
        """The shards' values as one batch, with zeros for the shards that gave none."""

        def join(*parts: np.ndarray) -> Tensor:
            shape = list(parts[0].shape)
            shape[axis] = self.number
            whole = np.zeros(shape, parts[0].dtype)
            for shard, part in zip(replies, parts):
                whole[(*[slice(None)] * axis, self._spans[shard])] = part
            return torch.from_numpy(whole)

        return map_leaves(join, *[reply["value"] for reply in replies.values()])

    def _require_states(self, rows: np.ndarray) -> None:
        lost = (self._latest.stale & rows).nonzero()[0].tolist()
        if lost:
            raise failure(dict.fromkeys(lost, "their shard was lost, so reset them first"))

    def _report(self, results: Any) -> Any:
        causes, self._unreported = self._unreported, {}
        return report(causes, results, self._raises, _log)
