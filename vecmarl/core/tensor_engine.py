"""The engine that runs tensor code on all rows, and keeps the results of the masked ones."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vecmarl.core.batch import Batch
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import OBSERVE, RESET, STEP, Episode, EpisodeTable
from vecmarl.core.errors import check_shape
from vecmarl.core.fields import Tensors, check_state
from vecmarl.core.masks import on_host, select
from vecmarl.core.reports import ALTERED, check_not_ours
from vecmarl.core.streams import RandomStreams
from vecmarl.core.trees import Info, Path, Tree, leaves, map_leaves


def _nothing(state: Tensors, episode: Episode) -> Tensors:
    return {}


class Hooks(NamedTuple):
    """Tensor code, as `VectorizedEnvironment._reset` and the hooks after it describe it.

    sample: replaces the usual `sample_actions`.
    resets_any_rows: whether `reset` may be given some of the rows alone.
    """

    reset: Callable[[Episode], Tensors]
    step: Callable[[Tensors, Tree, Episode], tuple[Tensors, Tensor, Tensor]]
    observe: Callable[[Tensors, Episode], tuple[Tree, Info]]
    redraw: Callable[[Tensors, Episode], Tensors] = _nothing
    sample: Callable[[Info, RandomStreams], Tree] | None = None
    resets_any_rows: bool = False


class TensorEngine(Engine):
    """Shapes never depend on a mask, so a step needs no sync and can be one graph.

    Hooks that report `invalid_action` judge their actions themselves. Unless it `always_clips`,
    they get whole numbers as those were given, outside the space too.
    """

    def __init__(
        self, hooks: Hooks, batch: Batch, episodes: EpisodeTable, always_clips: bool
    ) -> None:
        super().__init__(batch, episodes)
        self._hooks, self.state = hooks, {}
        for name, tensor in hooks.reset(episodes.episode(RESET)).items():
            check_shape(f"_reset's state[{name!r}]", tensor, (batch.n_envs, *tensor.shape[1:]))
            self.state[name] = tensor.clone(memory_format=torch.contiguous_format)
        self._reward_shape = (batch.n_envs, batch.n_agents)
        self._polices, self._kept = False, dict[Path, Tensor]()
        self._reuses = not (batch.copies and batch.device.type == "cpu")
        self._observe()
        check_not_ours(self.info, ALTERED)
        judges = "invalid_action" in self.info
        self._clips = always_clips or not judges
        self._polices = "action_mask" in self.info and not judges
        if self._polices:
            for leaf in self.actions.leaves:
                if (legal := leaf.mask_in(self.info["action_mask"])) is not None:
                    check_shape("action_mask", legal, (*leaf.shape[:2], sum(leaf.branches)))
            self.state["invalid_action"] = batch.all_rows.new_zeros(self._reward_shape)
            self._observe()

    def reset(self, mask: Tensor) -> None:
        if _none(mask):
            return
        try:
            self.episodes.begin(mask)
            self._begin(mask)
            self._observe()
        except BaseException:  # the rows may be half changed
            self.episodes.fail(mask)
            raise

    def _begin(self, mask: Tensor) -> None:
        if self._hooks.resets_any_rows and on_host(mask):
            rows = mask.nonzero()[:, 0]
            for name, tensor in self._hooks.reset(self.episodes.episode(RESET, rows)).items():
                self.state[name][rows] = tensor.detach().to(self.state[name].dtype)
        else:
            state = self._hooks.reset(self.episodes.episode(RESET))
            if self._polices:
                state = {**state, "invalid_action": torch.zeros_like(self.state["invalid_action"])}
            self._keep(mask, state)

    def step(self, moving: Tensor, action: Tree) -> Tensor:
        if _none(moving):
            return moving.new_zeros(self._reward_shape, dtype=torch.float32)
        action = self.actions.tame(action, moving, self._clips)
        flags = {}
        if self._polices:
            action, flags["invalid_action"] = self.actions.police(action, self.info["action_mask"])
        state, reward, terminal = self._hooks.step(
            self._scratch(), action, self.episodes.episode(STEP)
        )
        check_shape("_step's reward", reward, self._reward_shape)
        check_shape("_step's absorbing", terminal, self._reward_shape[:1])
        reward = torch.where(moving[:, None], reward.to(torch.float32), 0.0).detach()
        terminal = terminal.to(torch.bool, copy=True)
        try:
            self._keep(moving, {**state, **flags})
            self.episodes.tick(moving, terminal)
            self._observe()
        except BaseException:
            self.episodes.fail(moving)
            raise
        return reward

    def restored(self, mask: Tensor, redraw: bool) -> None:
        if redraw:
            self._keep(mask, self._hooks.redraw(self._scratch(), self.episodes.episode(RESET)))
        self._observe()

    def sample(self) -> Tree:
        if self._hooks.sample is None:
            return super().sample()
        return self._hooks.sample(self.info, self.episodes.sample_streams())

    def _scratch(self) -> Tensors:
        """A copy, so that a hook which writes in place cannot reach masked-out rows."""
        return {name: tensor.clone() for name, tensor in self.state.items()}

    def _keep(self, mask: Tensor, state: Tensors) -> None:
        for name, tensor in state.items():
            if name not in self.state:
                raise ValueError(f"a hook returned state[{name!r}], which _reset did not make")
            check_state(name, tensor, self.state[name])
        for name, tensor in state.items():
            kept = self.state[name]
            kept.copy_(select(mask, tensor.detach().to(kept.dtype), kept))

    def _observe(self) -> None:
        obs, info = self._hooks.observe(dict(self.state), self.episodes.episode(OBSERVE))
        flags = {"invalid_action": self.state["invalid_action"]} if self._polices else {}
        results = obs, {**info, **flags}
        if self._reuses:
            places = (path for path, _ in leaves(results))
            results = map_leaves(lambda tensor: self._in_place(next(places), tensor), results)
        self.obs, self.info = results

    def _in_place(self, path: Path, tensor: Tensor) -> Tensor:
        """A captured graph reads and writes the addresses that it saw."""
        kept = self._kept.get(path)
        if kept is not None and (kept.shape, kept.dtype) == (tensor.shape, tensor.dtype):
            return kept.copy_(tensor.detach())
        with torch.inference_mode(False):
            self._kept[path] = tensor.detach().clone(memory_format=torch.contiguous_format)
        return self._kept[path]


def _none(mask: Tensor) -> bool:
    return on_host(mask) and not mask.numpy().any()
