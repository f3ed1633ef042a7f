"""Engines hold an environment's state and move its masked rows. This one runs the hooks."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from vecmarl.core.episodes import OBSERVE, RESET, STEP, Ledger
from vecmarl.core.errors import check_shape
from vecmarl.core.gate import Gate
from vecmarl.core.masks import on_host, select
from vecmarl.core.reports import ALTERED, check_not_ours
from vecmarl.core.trees import Path, Tree, leaves, map_leaves

if TYPE_CHECKING:
    from vecmarl.core.environment import VectorizedEnvironment

State = dict[str, Tensor]
Info = dict[str, Tree]


def check_state(name: str, tensor: Tensor, kept: Tensor) -> None:
    check_shape(f"state[{name!r}]", tensor, kept.shape)
    if tensor.is_floating_point() and not kept.is_floating_point():
        raise TypeError(f"state[{name!r}] began as {kept.dtype}, so it cannot take {tensor.dtype}")


class Engine(ABC):
    """Every row has a state, `obs` and `info` from the start: a placeholder until its first reset.

    Arguments arrive checked. The engine itself opens episodes and counts steps in the ledger.
    """

    state: State
    obs: Tree
    info: Info
    stays_put = False  # whether every call gives its results in the same tensors
    is_compiled = False  # whether numba is at hand
    reads_mask_first = False  # before it changes any flag, of which the mask may be a view

    def __init__(self, ledger: Ledger, gate: Gate) -> None:
        self.ledger, self.gate, self.actions = ledger, gate, gate.actions
        # Results written for the caller, by the `id` of their places in `obs` or `info`.
        self.fresh: dict[int, Tensor] = {}

    def admit(self, mask: Tensor, action: Any) -> tuple[Tensor, Tree]:
        """The arguments of `step`, unless they are refused."""
        active = self.ledger.active(mask, self.gate.validates)
        return active, self.actions.check(action, active, self.gate.validates)

    @abstractmethod
    def reset(self, mask: Tensor) -> None:
        """Starts the next episode of the masked rows."""

    @abstractmethod
    def step(self, active: Tensor, action: Tree) -> Tensor:
        """Advances the active rows, ticks the ledger and returns the rewards, 0 for the others."""

    @abstractmethod
    def restored(self, mask: Tensor, redraw: bool) -> None:
        """Observes rows whose `state` was overwritten, after redrawing their future if asked."""

    def sample(self) -> Tree:
        return self.actions.sample(self.ledger.sample_streams(), self.info.get("action_mask"))


class HookEngine(Engine):
    """Calls the hooks on all rows and keeps the masked ones, so shapes never depend on a mask."""

    def __init__(
        self,
        env: "VectorizedEnvironment",
        ledger: Ledger,
        gate: Gate,
        clips: bool | None = None,
    ) -> None:
        super().__init__(ledger, gate)
        self.env = env
        first = env._reset(self.ledger.episode(RESET))
        for name, tensor in first.items():
            check_shape(f"_reset's state[{name!r}]", tensor, (env.number, *tensor.shape[1:]))
        self.state = {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in first.items()
        }
        self._reward_shape = (env.number, len(env.info.agents))
        self._polices, self._kept = False, dict[Path, Tensor]()
        self._reuses = not (gate.copies and env.info.device.type == "cpu")
        self._observe()
        check_not_ours(self.info, ALTERED)
        # An environment that reports `invalid_action` judges its actions itself. One that declares
        # nothing gets them as they were given, outside the space too.
        judges = "invalid_action" in self.info
        self._clips = (not judges or bool(env.info.metrics.declared)) if clips is None else clips
        self._polices = "action_mask" in self.info and not judges
        if self._polices:
            for leaf in self.actions.leaves:
                if (legal := leaf.mask_in(self.info["action_mask"])) is not None:
                    check_shape("action_mask", legal, (*leaf.shape[:2], sum(leaf.branches)))
            self.state["invalid_action"] = torch.zeros(
                self._reward_shape, dtype=torch.bool, device=env.info.device
            )
            self._observe()

    def reset(self, mask: Tensor) -> None:
        if _none(mask):
            return
        try:
            self.ledger.begin(mask)
            self._begin(mask)
            self._observe()
        except BaseException:  # the rows may be half changed
            self.ledger.fail(mask)
            raise

    def _begin(self, mask: Tensor) -> None:
        if self.env._resets_any_rows and on_host(mask):
            rows = mask.nonzero()[:, 0]
            for name, tensor in self.env._reset(self.ledger.episode(RESET, rows)).items():
                self.state[name][rows] = tensor.detach().to(self.state[name].dtype)
        else:
            state = self.env._reset(self.ledger.episode(RESET))
            if self._polices:
                state = {**state, "invalid_action": torch.zeros_like(self.state["invalid_action"])}
            self._keep(mask, state)

    def step(self, active: Tensor, action: Tree) -> Tensor:
        if _none(active):
            return active.new_zeros(self._reward_shape, dtype=torch.float32)
        action = self.actions.tame(action, active, self._clips)
        flags = {}
        if self._polices:
            action, flags["invalid_action"] = self.actions.police(action, self.info["action_mask"])
        state, reward, terminal = self.env._step(self._scratch(), action, self.ledger.episode(STEP))
        check_shape("_step's reward", reward, self._reward_shape)
        check_shape("_step's absorbing", terminal, self._reward_shape[:1])
        reward = torch.where(active[:, None], reward.to(torch.float32), 0.0).detach()
        terminal = terminal.to(torch.bool, copy=True)
        try:
            self._keep(active, {**state, **flags})
            self.ledger.tick(active, terminal)
            self._observe()
        except BaseException:
            self.ledger.fail(active)
            raise
        return reward

    def restored(self, mask: Tensor, redraw: bool) -> None:
        if redraw:
            self._keep(mask, self.env._redraw(self._scratch(), self.ledger.episode(RESET)))
        self._observe()

    def _scratch(self) -> State:
        """A copy, so that a hook which writes in place cannot reach masked-out rows."""
        return {name: tensor.clone() for name, tensor in self.state.items()}

    def _keep(self, mask: Tensor, state: State) -> None:
        for name, tensor in state.items():
            if name not in self.state:
                raise ValueError(f"a hook returned state[{name!r}], which _reset did not make")
            check_state(name, tensor, self.state[name])
        for name, tensor in state.items():
            kept = self.state[name]
            kept.copy_(select(mask, tensor.detach().to(kept.dtype), kept))

    def _observe(self) -> None:
        obs, info = self.env._observe(dict(self.state), self.ledger.episode(OBSERVE))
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
