"""`Wrapper`: hooks that see whole batches, and the masks and snapshots around them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.errors import EnvError, check_shape, stated
from vecmarl.core.fields import Field, Metric, Tensors
from vecmarl.core.internals import Internals
from vecmarl.core.kernels.mistakes import without_our_frames
from vecmarl.core.masks import EnvMask, Seeds, select
from vecmarl.core.policies import Policy
from vecmarl.core.reports import check_not_ours
from vecmarl.core.results import FixedResults
from vecmarl.core.row_state import RowState
from vecmarl.core.snapshots import fingerprint
from vecmarl.core.streams import streams_of
from vecmarl.core.trees import Info, Tree, leaves

Step = tuple[Tree, Tensor, Tensor, Info]


class Wrapper(VectorizedEnvironment):
    """Passes every call on to `env`. A subclass fills in hooks, which never see a mask.

    A hook with a parameter `random` gets `RandomStreams` that follow each row's seed and step.
    `reward` and `advance` may also have one called `action`, for what `env` has just been given.

    Args:
        fields: by name, a `State` or `Metric` that each row keeps. `state` holds them as
            `[E, ...]` tensors, which follow masks and snapshots. A `Metric` shows in `info`.
        observation_space, action_space: those of one agent, if hooks change them.
    """

    _keeps_choices = False  # whether masks hold although the action space has changed
    _only_scales_rewards = False  # for a learner, so that returns are counted without it
    _latest_rewards: tuple[Any, Any] = (None, None)  # as it was returned, and unscaled

    def __init__(
        self,
        env: VectorizedEnvironment,
        fields: Mapping[str, Field] | None = None,
        *,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
    ) -> None:
        self.env, self._wrapped = env, Internals(env)
        batch, fields = self._wrapped.batch, dict(fields or {})
        changes = stated(observation_space=observation_space, action_space=action_space)
        info = dataclasses.replace(env.info, **changes)
        super().__init__(info, env.number, copy=batch.copies, validate=batch.validates)
        self._batch.default_env = batch.default_env
        self._keeps_actions = action_space is None or self._keeps_choices
        info.metrics.hidden = () if self._keeps_actions else ("action_mask",)
        kind = type(self)
        self._hooks = {
            name: getattr(kind, name)
            for name in ("begin", "advance", "observation", "reward", "action")
            if getattr(kind, name) is not getattr(Wrapper, name)
        }
        asked = {name: inspect.signature(hook).parameters for name, hook in self._hooks.items()}
        self._sees_action = {name for name in asked if "action" in asked[name]} - {"action"}
        # Each hook that draws has streams of its own.
        drawing = [name for name in asked if "random" in asked[name]]
        self._purposes = {name: fingerprint([self._label(), name]) for name in drawing}
        if drawing and not self._wrapped.counts_episodes:
            cause = f"{kind.__name__} draws by episode and step, which {env!r} does not count"
            raise TypeError(f"{cause}: host that in a Pool")
        metrics = {name: f for name, f in fields.items() if isinstance(f, Metric)}
        shown = {f.key or name: name for name, f in metrics.items()}
        check_not_ours(shown, "failed")
        info.metrics.add({key: metrics[name] for key, name in shown.items()})
        # The wrapper keeps track itself, as an environment in MushroomRL's style has no such table.
        self._counts = bool(fields or self._hooks.keys() - {"observation"})
        running = self._episodes.rows.running.to(info.device) if self._counts else None
        self._row_state = RowState(self._label(), fields, running)
        self.state = self._row_state.state
        self._shown_state = FixedResults({k: self.state[n] for k, n in shown.items()}, self._batch)
        self._is_blank = bool(fields and self._hooks.keys() - {"begin", "advance"})

    def begin(self, obs: Tree, info: Info) -> Tensors:
        """Entries of `state` for a new episode. Those left out take their `fill`."""
        return {}

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> Tensors:
        """Entries of `state` after a step. The arguments are `env`'s, and `reward` has run."""
        return {}

    def observation(self, obs: Tree) -> Tree:
        """What the agents see, once `state` is up to date."""
        return obs

    def reward(self, obs: Tree, reward: Tensor, info: Info) -> Tensor:
        """`[E, A]`, from `env`'s results and the `state` from before the step."""
        return reward

    def action(self, action: Tree) -> Tree:
        """What `env` gets for an action inside this wrapper's space."""
        return action

    @property
    def unwrapped(self) -> VectorizedEnvironment:
        return self.env.unwrapped

    @property
    def unbatched(self) -> list[dict[str, Any]]:
        return self.env.unbatched

    def baselines(self) -> dict[str, Policy]:
        """Those of `env`. Each reads what `env` shows now, whatever it is passed."""
        inner = self.env.baselines()
        if inner and not self._keeps_actions:
            raise TypeError(
                f"scripted policies cannot act through {type(self).__name__}, whose action "
                "space they do not know: play them on env.unwrapped"
            )
        return {name: functools.partial(self._translated, each) for name, each in inner.items()}

    @without_our_frames
    def reset_all(
        self,
        env_mask: EnvMask = None,
        state: Tree = None,
        *,
        seeds: Seeds | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        mask = self._ready(env_mask)
        # Ours starts anew with a pool's initial state, or an unwrapped environment's snapshot.
        saved = self._row_state.read(state, mask)

        def finish(obs: Tree, info: Info) -> tuple[Tree, Info]:
            if saved:
                self._row_state.keep(mask, saved)
            elif self._counts:
                running = ~info["truncated"]  # a reset can fail
                if isinstance(state, Mapping):
                    running &= self._episodes.rows.running.to(mask.device)
                self._notice(mask, obs, info)
                self._row_state.begin(mask, self._hook("begin", obs, info), running)
            return self._shown(mask, obs, info)

        given = stated(seeds=seeds, options=options)
        return self._finished(lambda: self.env.reset_all(mask, state, **given), finish, mask)

    @without_our_frames
    def step_all(self, env_mask: EnvMask, action: Tree) -> Step:
        mask, actions = self._ready(env_mask), self._batch.actions
        moved = mask & self._running() if self._counts else mask
        if "action" in self._hooks:
            checked = actions.check(action, moved, self._batch.validates)
            action = self._hook("action", actions.tame(checked, moved))
        return self._finished(
            lambda: self.env.step_all(mask, action),
            lambda *r: self._stepped(moved, action, *r),
            moved,
        )

    def render_all(self, env_mask: EnvMask = None, record: bool = False) -> np.ndarray | None:
        return self.env.render_all(env_mask, record)

    def sample_actions(self) -> Tree:
        if self._keeps_actions:
            return self._from_inner(self.env.sample_actions())
        streams = streams_of(self._episodes.sample_keys().to(self.info.device))
        self.env.sample_actions()  # which moves the stream on, wherever it is kept
        return self._batch.actions.sample(streams, None)

    def seed(self, seed: int | None) -> None:
        self.env.seed(seed)

    def snapshot(self) -> dict[str, Tensor]:
        self._ready(None)
        return {**self.env.snapshot(), **self._row_state.write()}

    def set_default_env(self, id: int) -> None:
        super().set_default_env(id)
        self.env.set_default_env(id)

    def stop(self) -> None:
        self.env.stop()

    def close(self) -> None:
        super().close()
        self.env.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.env!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _episodes=state["_wrapped"].episodes)  # which `env` has copied

    def _make_episodes(self, *_: object) -> EpisodeTable:
        return self._wrapped.episodes

    def _how_to_set(self, name: str) -> str:
        if hasattr(self.env, name):
            return f"it belongs to the {type(self.env).__name__} inside, which .env leads to"
        return self._wrapped.how_to_set(name) or super()._how_to_set(name)

    def _unscaled(self, reward: Tensor) -> Tensor:
        returned, own = self._latest_rewards
        return own if reward is returned else reward

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        self._ready(None)
        with self._row_state.put_back(), self._wrapped.scoring(rows):
            yield

    def _running(self) -> Tensor:
        """The inner environment may have reset or truncated rows behind our back."""
        rows, running = self._episodes.rows, self._row_state.running
        running |= rows.running.to(running.device)
        running &= ~rows.truncated.to(running.device)
        return running

    def _hook(self, name: str, *arguments: Any, action: Tree = None) -> Any:
        if name not in self._hooks:
            return {}
        more = {}
        if name in self._purposes:
            more["random"] = self._episodes.streams(self._purposes[name], self.info.device)
        if name in self._sees_action and action is not None:
            inner = self._wrapped.batch
            checked = inner.actions.check(action, inner.all_rows, validate=False)
            more["action"] = inner.actions.tame(checked, inner.all_rows)
        result = self._hooks[name](self, *arguments, **more)
        if not all(isinstance(part, Tensor) for _, part in leaves(result)):
            raise TypeError(f"{type(self).__name__}.{name} must give tensors, got {result!r:.80}")
        return result

    def _label(self) -> str:
        """Begins its entries in a snapshot. A wrapper around one of its kind has a number."""
        name, env, alike = type(self).__name__, self.env, 1
        while isinstance(env, Wrapper):
            env, alike = env.env, alike + (type(env).__name__ == name)
        return name if alike == 1 else f"{name}#{alike}"

    def _ready(self, env_mask: EnvMask) -> Tensor:
        if self._is_blank:  # rows have results before their first reset, and may be in an episode
            everyone = self._batch.all_rows
            self._row_state.keep(everyone, self._hook("begin", *self.env.reset_all(~everyone)))
            self._is_blank = False
        return self._batch.mask(env_mask)

    def _stepped(self, moved: Tensor, action: Tree, *result: Tree) -> Step:
        obs, given, absorbing, info = result
        reward, own = self._rewarded(moved, action, obs, given, info), self._wrapped.unscaled(given)
        if not self._only_scales_rewards:
            own = reward if own is given else self._rewarded(moved, action, obs, own, info)
        self._latest_rewards = reward, own
        if self._counts:
            self._notice(moved, obs, info)
            self._row_state.keep(moved, self._hook("advance", obs, given, info, action=action))
            self._row_state.running &= ~(absorbing | info["truncated"])
        obs, info = self._shown(moved, obs, info)
        return obs, reward, absorbing, info

    def _rewarded(
        self, moved: Tensor, action: Tree, obs: Tree, given: Tensor, info: Info
    ) -> Tensor:
        if "reward" not in self._hooks:
            return given
        reward = self._hook("reward", obs, given, info, action=action)
        check_shape("the reward", reward, given.shape)
        return select(moved, reward.detach().float(), torch.zeros_like(given))

    def _shown(self, changed: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        info = {**info, **self._shown_state.hand_over()}
        if not self._keeps_actions:
            info.pop("action_mask", None)
        if "observation" not in self._hooks:
            return obs, info
        # With state, a result may be part of it.
        owned = self._batch.hand_over if self._row_state.state else lambda tree: tree
        if "final_obs" in info:
            info["final_obs"] = owned(self._observed_final(info["final_obs"]))
        return owned(self._hook("observation", obs)), info

    def _observed_final(self, final_obs: Tree) -> Tree:
        return self._hook("observation", final_obs)

    def _notice(self, changed: Tensor, obs: Tree, info: Info) -> None:
        """Before `begin` and `advance`, for what depends on the mask."""

    def _translated(self, policy: Policy, obs: Tree, info: Info) -> Tree:
        kind = type(self)
        overrides = (kind.step_all, kind.reset_all) != (Wrapper.step_all, Wrapper.reset_all)
        if overrides or self._hooks.keys() & {"observation", "action"}:
            starts = stated(episode_start=info.get("episode_start"))
            obs, info = self.env.reset_all(~self._batch.all_rows)
            info = {**info, **starts}
        return self._from_inner(policy(obs, info))

    def _from_inner(self, action: Tree) -> Tree:
        """The inverse of the hook `action`."""
        return action

    def _finished(self, call: Callable[[], Any], finish: Callable[..., Any], rows: Tensor) -> Any:
        """Where `rows` may have moved without our state, their episodes end."""
        has_moved = False
        try:
            result, has_moved = call(), True
            return finish(*result)
        except BaseException as error:
            if isinstance(error, EnvError) and not has_moved:  # the other rows did move
                if isinstance(error.result, tuple):
                    error.result = finish(*error.result)
            elif self._counts and (has_moved or not isinstance(error, Exception)):
                self._wrapped.abandon(rows)
            raise
