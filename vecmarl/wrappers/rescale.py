"""Continuous actions in -1..1."""

import numpy as np
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.actions import ActionLeaf
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.policies import MARK
from vecmarl.core.spaces import space_of
from vecmarl.core.trees import Tree, map_leaves
from vecmarl.wrappers.base import Wrapper


class RescaleAction(Wrapper):
    """Each continuous action is in -1..1, whose ends are the bounds of `env`'s.

    Discrete parts, and their masks, stay as they are.
    """

    _keeps_choices = True

    def __init__(self, env: VectorizedEnvironment) -> None:
        actions = Internals(env).batch.actions
        if not any(leaf.continuous for leaf in actions.leaves):
            raise ValueError(f"{env.info.action_space} has no continuous part to rescale")
        self._inner_actions = actions.tree
        super().__init__(env, MARK, action_space=space_of(map_leaves(_unit_space, actions.tree)))

    def action(self, action: Tree) -> Tree:
        return map_leaves(_to_bounds, self._inner_actions, action)

    def _from_inner(self, action: Tree) -> Tree:
        return map_leaves(_to_unit, self._inner_actions, action)


def _unit_space(leaf: ActionLeaf) -> spaces.Space:
    space = leaf.leaf.space
    if leaf.continuous and not leaf.is_narrow:
        raise ValueError(f"{leaf.name} is {space}, which has no bounds to rescale to")
    return spaces.Box(-1, 1, space.shape, np.dtype(space.dtype).type) if leaf.continuous else space


def _to_bounds(leaf: ActionLeaf, unit: Tensor) -> Tensor:
    return leaf.low.lerp(leaf.high, (unit + 1) / 2) if leaf.continuous else unit


def _to_unit(leaf: ActionLeaf, action: Tensor) -> Tensor:
    if not leaf.continuous:
        return action
    share = (action - leaf.low) / (leaf.high - leaf.low)
    return (2 * share - 1).nan_to_num().clamp(-1, 1)
