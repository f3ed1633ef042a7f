"""Action masks for MushroomRL, whose agents get nothing but a state. So they travel in it."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from mushroom_rl.policy import EpsGreedy
from torch import Tensor

from vecmarl.adapters._agents import choice_counts, legal_choices
from vecmarl.adapters.mushroom._spaces import FlatObservations, to_array
from vecmarl.core import fields
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_integer
from vecmarl.core.fields import Tensors
from vecmarl.core.internals import Internals
from vecmarl.core.trees import Info, Tree
from vecmarl.wrappers.base import Wrapper

_MAX_FLAGS = 10_000
_FORBIDDEN = -1e9  # finite, since DQN multiplies it by 0 at an absorbing state


class WithMasks(Wrapper):
    """Each observation is a vector that ends in a flag for each of MushroomRL's actions."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        actions = Internals(env).batch.actions.leaves
        if any(leaf.continuous for leaf in actions):
            raise ValueError(f"only discrete actions have masks, not {env.info.action_space}")
        self._flat = FlatObservations(env)
        seen: Any = self._flat.space
        self._is_grouped = isinstance(seen, spaces.Dict)
        teams = env.info.groups if self._is_grouped else {"": env.info.agents}
        self._actions = {g: [a for a in actions if (a.leaf.group or "") == g] for g in teams}
        if not all(self._actions.values()):
            raise ValueError(
                "masks need observations and actions that are both by group, or neither"
            )
        kept, boxes = {}, []
        for group, own in self._actions.items():
            counts = [n for leaf in own for n in choice_counts(leaf)]
            count = check_integer("the number of actions", math.prod(counts), 1, _MAX_FLAGS)
            kept[f"legal{group}"] = fields.State((len(teams[group]), count), bool)
            box = seen[group] if self._is_grouped else seen
            # Within -1..1, the flags pass through any later scaling as they are.
            low, high = np.append(box.low, [-1] * count), np.append(box.high, [1] * count)
            low, high = low.astype(box.dtype), high.astype(box.dtype)
            boxes.append((group, spaces.Box(low, high, dtype=box.dtype)))
        space = spaces.Dict(boxes) if self._is_grouped else boxes[0][1]  # type: ignore[arg-type]
        super().__init__(env, kept, observation_space=space)

    def begin(self, obs: Tree, info: Info) -> Tensors:
        found = {}
        for group, own in self._actions.items():
            joint, *others = (legal for leaf in own for legal in legal_choices(leaf, info))
            for legal in others:  # in the order of `ActionCodec`
                joint = (joint[..., None] & legal[..., None, :]).flatten(-2)
            found[f"legal{group}"] = joint
        return found

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> Tensors:
        return self.begin(obs, info)

    def observation(self, obs: Tree) -> Tree:
        flat = self._flat(obs)
        vectors = flat if self._is_grouped else {"": flat}
        joined = {g: torch.cat([v, self.state[f"legal{g}"]], -1) for g, v in vectors.items()}
        return joined if self._is_grouped else joined[""]


def _legal(state: Any, n_actions: int) -> Any:
    flags = state[..., -n_actions:]
    if flags.shape[-1] < n_actions or (flags * flags != flags).any() or not flags.any(-1).all():
        raise ValueError(
            f"a state must end in {n_actions} flags of the legal actions: wrap the environment in "
            "WithMasks, and use no preprocessor that changes those"
        )
    return flags == 1


class MaskedNetwork(torch.nn.Module):
    """A `network` whose Q-values or logits are -1e9 for the forbidden actions.

    Args:
        body: your network's class. It gets the other keywords, and states without their flags.
    """

    def __init__(self, input_shape: Any, output_shape: Any, body: type, **keywords: Any) -> None:
        super().__init__()
        self.n_actions = int(output_shape[0])
        if keywords.get("n_features") == self.n_actions:  # the only sign that such agents give
            raise ValueError(
                "MaskedNetwork must give the actions' values, but DuelingDQN, CategoricalDQN, "
                "QuantileDQN, NoisyDQN and Rainbow ask it for n_features features. Use DQN or "
                "DoubleDQN, with an n_features that differs from the number of actions"
            )
        self.body = body((input_shape[-1] - self.n_actions,), output_shape, **keywords)

    def forward(self, state: Tensor, action: Tensor | None = None) -> Tensor:
        legal, seen = _legal(state, self.n_actions), state[..., : -self.n_actions]
        if action is not None:
            return self.body(seen, action)
        values = self.body(seen)
        return values.masked_fill(~legal.reshape(values.shape), _FORBIDDEN)


class MaskedEpsGreedy(EpsGreedy):
    """`EpsGreedy` among the legal actions. Ties go to the first."""

    def __call__(self, state: np.ndarray, action: Any = None) -> Any:
        legal, best = self._choices(state[None])
        epsilon = self._epsilon.get_value(state)
        odds = epsilon * legal[0] / legal.sum()
        odds[best[0]] += 1 - epsilon
        return odds if action is None else odds[int(np.ravel(action)[0])]

    def draw_action(self, state: Any, *policy_state: Any) -> Any:
        """2.0 may give a batch, tensors, and a policy state that it wants back."""
        action: Any = self.draw_actions(state.reshape(-1, state.shape[-1]))
        action = action.reshape(*state.shape[:-1], 1)
        if isinstance(state, Tensor):
            action = torch.as_tensor(action, device=state.device)
        return (action, *policy_state) if policy_state else action

    def draw_actions(self, states: np.ndarray) -> np.ndarray:
        """`[N, 1]` for `[N, D]`, with one pass of the network."""
        legal, best = self._choices(states)
        explores = np.random.random(len(states)) < [self._epsilon(state) for state in states]
        anything = np.where(legal, np.random.random(legal.shape), -1).argmax(1)
        return np.where(explores, anything, best)[:, None]

    def _choices(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._approximator.predict(states, **self._predict_params)
        values = to_array(values).reshape(len(states), -1)
        legal = _legal(to_array(states), values.shape[1])
        return legal, np.where(legal, values, -np.inf).argmax(1)
