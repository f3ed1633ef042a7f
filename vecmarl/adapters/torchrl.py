"""A vecmarl environment as a batched TorchRL `EnvBase`."""

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.adapters._agents import split_metrics, warn_of_forbidden, warn_of_unbatched
from vecmarl.core.actions import ActionLeaf
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import import_extra
from vecmarl.core.internals import Internals
from vecmarl.core.spaces import bounds, is_grouped, torch_dtype
from vecmarl.core.trees import Info, Tree, leaves, map_leaves

if not TYPE_CHECKING:
    import_extra("torchrl", "torchrl")

from tensordict import TensorDict
from torchrl.data import Binary, Bounded, Categorical, Composite, MultiCategorical, Unbounded
from torchrl.envs import EnvBase

__all__ = ["to_torchrl"]

Key = tuple[str, ...]
_ROOT_KEYS = {"info", "state", "done", "terminated", "truncated", "next", "collector"}


def to_torchrl(env: VectorizedEnvironment, leave_out: Collection[str] = ()) -> EnvBase:
    """Batch size `[E]`, with the `"_reset"` and `"_step"` masks.

    Each group has `observation`, `action`, `reward`, `mask` (who acts) and, where they apply,
    `action_mask` and `info`. The root has `done`, `terminated`, `truncated`, `state` and `info`.
    `leave_out` names metrics that TorchRL does not get.
    """
    if taken := sorted(_ROOT_KEYS.intersection(env.info.groups)):
        raise ValueError(f"TorchRL's data has its own {taken[0]!r}: give that group another name")
    return _Batched(env, {leave_out} if isinstance(leave_out, str) else set(leave_out))


class _Batched(EnvBase):
    def __init__(self, env: VectorizedEnvironment, left_out: set[str]) -> None:
        internals, info, n_envs = Internals(env), env.info, env.number
        super().__init__(device=info.device, batch_size=torch.Size([n_envs]))
        self._source, self._left_out = env, left_out
        self._internals, self._batch = internals, internals.batch
        self.group_map = {group: list(team) for group, team in info.groups.items()}
        self._columns = {
            group: torch.tensor([info.agents.index(agent) for agent in team], device=info.device)
            for group, team in info.groups.items()
        }
        observation, action, reward = (self._composite() for _ in range(3))
        for group, team in info.groups.items():
            shape = (n_envs, len(team))
            for spec, name, space in (
                (observation, "observation", info.observation_space),
                (action, "action", info.action_space),
            ):
                own = space[group] if is_grouped(space, info) else space  # type: ignore[index]
                spec[group, name] = _spec(own, shape, info.device)
            reward[group, "reward"] = Unbounded((*shape, 1), info.device, torch.float32)
        self._internals.reporter.discover_info()
        # An empty mask shows what `info` holds without starting an episode.
        extras = self._extras(env.reset_all(torch.zeros_like(self._batch.all_rows))[1])
        self._extra_dtypes = {key: value.dtype for key, value in extras.items()}
        for key, value in extras.items():
            if len(key) > 1 and key[0] == "info" and "info" not in observation:
                observation["info"] = Composite(shape=(n_envs,), device=info.device)
            observation[key] = _spec_like(value)
        self.observation_spec, self.action_spec, self.reward_spec = observation, action, reward
        flag = Categorical(2, (n_envs, 1), info.device, torch.bool)
        flags = {name: flag.clone() for name in ("done", "terminated", "truncated")}
        self.done_spec = Composite(flags, shape=(n_envs,), device=info.device)
        self._terminated = torch.zeros_like(self._batch.all_rows)
        self._has_warned = False
        self._legal: dict[Key, Tensor] = {}
        for key, legal in self._legal_choices(extras).items():
            with torch.inference_mode(False):  # later steps write to it
                self._legal[key] = torch.ones_like(legal)
            _follow(self.full_action_spec[key], self._legal[key])

    def _reset(self, tensordict: TensorDict | None = None, **choices: Any) -> TensorDict:
        """`reset(seeds=..., options=..., state=...)` reaches `reset_all`."""
        choices.pop("set_state", None)
        mask = self._mask(tensordict, "_reset")
        obs, info = self._source.reset_all(mask, **choices)
        self._terminated = self._terminated & ~mask
        return self._results(obs, info)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        action = map_leaves(lambda leaf: self._action(tensordict, leaf), self._batch.actions.tree)
        mask = self._mask(tensordict, "_step")
        obs, reward, absorbing, info = self._source.step_all(mask, action)
        self._terminated = absorbing.clone()
        forbidden = info.get("invalid_action")
        if forbidden is not None and forbidden.is_cpu and forbidden.any():  # a GPU is not awaited
            warn_of_forbidden("Give the policy its action_mask, or explore with env.rand_action")
        results = self._results(obs, info)
        for group, columns in self._columns.items():
            results[group, "reward"] = reward[:, columns, None]
        return results

    def _set_seed(self, seed: int | None) -> None:
        self._source.seed(seed)

    def rand_action(self, tensordict: TensorDict | None = None) -> TensorDict:
        """Uniform over the legal actions."""
        result = self.full_action_spec.zero()
        sampled, space = self._source.sample_actions(), self._source.info.action_space
        for key, value in self._by_group("action", sampled, space).items():
            result[key] = value.to(result[key].dtype)
        return result if tensordict is None else tensordict.update(result)

    def render(self, mode: str = "rgb_array") -> np.ndarray | None:
        return self._source.render(record=mode == "rgb_array")

    def close(self, *, raise_if_closed: bool = True) -> None:
        self._source.close()
        super().close(raise_if_closed=raise_if_closed)

    def _composite(self) -> Composite:
        groups = {
            group: Composite(shape=(*self.batch_size, len(team)), device=self.device)
            for group, team in self.group_map.items()
        }
        return Composite(groups, shape=self.batch_size, device=self.device)

    def _mask(self, tensordict: TensorDict | None, name: str) -> Tensor:
        mask = None if tensordict is None else tensordict.get(name, None)
        everyone = self._batch.all_rows  # a collector may have moved us to another device
        return everyone if mask is None else mask.reshape(everyone.shape).to(everyone.device)

    def _action(self, tensordict: TensorDict, leaf: ActionLeaf) -> Tensor:
        group, path = leaf.leaf.group, tuple(map(str, leaf.leaf.path))
        if group is not None:
            return tensordict[(group, "action", *path[1:])]
        parts = [tensordict[(group, "action", *path)] for group in self._columns]
        order = torch.cat(list(self._columns.values())).argsort()
        return torch.cat(parts, 1).to(order.device)[:, order]

    def _by_group(self, name: str, tree: Tree, space: spaces.Space) -> dict[Key, Tensor]:
        """Tensors of the caller's own, under `(group, name, ...)`."""
        source, entries = self._source, {}
        for path, value in leaves(tree):
            if is_grouped(space, source.info):
                entries[(str(path[0]), name, *map(str, path[1:]))] = self._owned(value)
                continue
            for group, columns in self._columns.items():
                whole = self.group_map[group] == source.info.agents
                entries[(group, name, *map(str, path))] = (
                    self._owned(value) if whole else value[:, columns]
                )
        return entries

    def _extras(self, info: Info) -> dict[Key, Tensor]:
        space = self._source.info.action_space
        entries = self._by_group("action_mask", info.get("action_mask", {}), space)
        seen = self._source.info.observation_space
        entries.update(self._by_group("final_observation", info.get("final_obs", {}), seen))
        for path, value in leaves(info.get("global_state", {})):
            entries[("state", *map(str, path))] = self._owned(value)
        shared, per_agent = (
            {name: value for name, value in metrics.items() if name not in self._left_out}
            for metrics in split_metrics(info, self._source)
        )
        for name, value in shared.items():
            entries["info", name] = value.reshape(len(value), *(value.shape[1:] or (1,))).clone()
        for group, columns in self._columns.items():
            entries[group, "mask"] = info["agent_mask"][:, columns]
            for name, value in per_agent.items():
                own = value[:, columns]
                entries[group, "info", name] = own[..., None] if own.ndim == 2 else own
        return entries

    def _results(self, obs: Tree, info: Info) -> TensorDict:
        results = TensorDict({}, self.batch_size, device=self.device)
        for group, team in self.group_map.items():
            results[group] = TensorDict({}, (*self.batch_size, len(team)), device=self.device)
        extras = self._extras(info)
        entries = self._by_group("observation", obs, self._source.info.observation_space)
        self._check_against_specs(extras)
        for key, legal in self._legal_choices(extras).items():
            self._legal[key].copy_(legal)
            self.full_action_spec[key].update_mask(self._legal[key].to(self.device))
        terminated, truncated = self._terminated[:, None], info["truncated"][:, None]
        flags = {"terminated": terminated.clone(), "truncated": truncated.clone()}
        return results.update({**entries, **extras, **flags, "done": terminated | truncated})

    def _check_against_specs(self, extras: dict[Key, Tensor]) -> None:
        """A pool may report what its trial episode did not, and TorchRL's buffers are fixed."""
        for key, value in extras.items():
            if self._extra_dtypes.get(key) != value.dtype:
                raise ValueError(
                    f"TorchRL's specs are fixed, and have no {key} of {value.dtype}. The pool has "
                    "now seen it, so call to_torchrl again"
                    + (f", or pass it leave_out=[{key[-1]!r}]" if "info" in key else "")
                )
        if not self._has_warned and self._internals.reporter.has_unbatched():
            self._has_warned = True
            warn_of_unbatched("TorchRL")

    def _legal_choices(self, extras: dict[Key, Tensor]) -> dict[Key, Tensor]:
        """The masks that action specs can hold. Those cannot draw for an agent without a choice."""
        found = {}
        for leaf in self._batch.actions.leaves:
            own = leaf.leaf.group
            path = [str(part) for part in leaf.leaf.path[own is not None :]]
            for group in self.group_map if own is None else [own]:
                key, legal = (group, "action", *path), extras.get((group, "action_mask", *path))
                if legal is None or legal.shape[-1] != sum(leaf.branches):
                    continue
                if isinstance(self.full_action_spec[key], Categorical) and len(leaf.shape) <= 3:
                    parts = legal.split(leaf.branches, -1)
                    found[key] = torch.cat([p | ~p.any(-1, keepdim=True) for p in parts], -1)
        return found

    def _owned(self, tensor: Tensor) -> Tensor:
        return tensor if self._batch.copies else tensor.clone()


def _spec(space: Any, leading: tuple[int, ...], device: torch.device) -> Any:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        specs = {str(key): _spec(part, leading, device) for key, part in parts}
        return Composite(specs, shape=leading, device=device)
    shape, dtype = (*leading, *space.shape), torch_dtype(space)
    low, high = (torch.tensor(bound, device=device).to(dtype) for bound in bounds(space))
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return Categorical(int(space.n), shape, device, dtype)
    if isinstance(space, spaces.MultiDiscrete) and not space.start.any():
        return MultiCategorical(space.nvec.tolist(), shape, device, dtype)
    if isinstance(space, spaces.MultiBinary):
        return Binary(shape[-1], shape, device, dtype)
    return Bounded(low.expand(shape), high.expand(shape), shape, device, dtype)


def _follow(spec: Any, legal: Tensor) -> Any:
    """Collectors and transforms draw from clones of a spec, so those share its changing mask.

    A subclass would not do, as TorchRL's modules look a spec up by its exact type.
    """
    spec.update_mask(legal)
    spec.clone = partial(_following_clone, spec, legal)
    return spec


def _following_clone(spec: Any, legal: Tensor) -> Any:
    return _follow(type(spec).clone(spec), legal)


def _spec_like(value: Tensor) -> Any:
    if value.dtype == torch.bool:
        return Categorical(2, value.shape, value.device, torch.bool)
    return Unbounded(value.shape, value.device, value.dtype)
