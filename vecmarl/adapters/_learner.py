"""A multi-agent environment as one learner sees it."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.adapters._agents import AgentIndex
from vecmarl.core.actions import ActionLeaf
from vecmarl.core.endings import endings, last_observations, own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_shape
from vecmarl.core.internals import Internals
from vecmarl.core.masks import EnvMask, as_tensor
from vecmarl.core.policies import Policy
from vecmarl.core.spaces import layout, repeated, space_of
from vecmarl.core.trees import Info, Tree, map_leaves


class Learner:
    """Controls the whole team and gets its mean reward, or one agent among `others`."""

    def __init__(
        self, env: VectorizedEnvironment, agent: str | None, others: Policy | None
    ) -> None:
        self.env, self._others, self._batch = env, others, Internals(env).batch
        if agent is None and others is not None:
            raise ValueError("others plays the agents that do not learn, so it needs agent=...")
        self.agent = env.info.agents[0] if agent is None and len(env.info.agents) == 1 else agent
        self.action_space = self.space(env.info.action_space)
        self._action_index = self.index(env.info.action_space)
        self._latest: tuple[Tree, Info] | None = None

    def index(self, space: spaces.Space) -> AgentIndex | None:
        return None if self.agent is None else AgentIndex(self.env.info, space, self.agent)

    def space(self, space: spaces.Space) -> spaces.Space:
        if (index := self.index(space)) is not None:
            return index.space
        parts = layout(space, self.env.info)
        return space_of(map_leaves(lambda leaf: repeated(leaf.space, len(leaf.agents)), parts))

    def reset(self, mask: EnvMask, state: Tree = None, **choices: Any) -> tuple[Tree, Info]:
        self._latest = self.env.reset_all(mask, state, **choices)
        return self._latest

    def step(self, mask: EnvMask, action: Tree) -> tuple[Tree, Tensor, Tensor, Tensor, Info]:
        """Everyone's `obs` and `info`, and the learner's reward, terminated and truncated."""
        obs, reward, absorbing, info = self.env.step_all(mask, self._complete(action))
        self._latest = obs, info
        if self._action_index is None:
            reward, terminated, truncated = reward.mean(1), absorbing, info["truncated"]
        else:
            column = self._action_index.column
            terminated, truncated = (flags[:, column] for flags in endings(absorbing, info))
            reward = reward[:, column]
        if "final_obs" in info:  # the learner's last step must not show the next episode
            ended = own_endings(info) & (terminated | truncated)[:, None]
            obs = last_observations(self.env.info, obs, info, ended)
        return obs, reward, terminated, truncated, info

    def _complete(self, action: Tree) -> Tree:
        index, env, actions = self._action_index, self.env, self._batch.actions
        if index is None:
            return action
        if len(env.info.agents) == 1 or self._latest is None:
            everyone = actions.idle()
        else:
            theirs = env.sample_actions() if self._others is None else self._others(*self._latest)
            everyone = map_leaves(torch.clone, actions.check(theirs, self._batch.all_rows, False))

        def fill_in(leaf: ActionLeaf, batch: Tensor, own: Any) -> None:
            own, target = as_tensor(leaf.name, own), batch[:, index.place]
            check_shape(leaf.name, own, target.shape)
            leaf.check_type(own)
            target.copy_(own)

        map_leaves(fill_in, index.branch(actions.tree), index.branch(everyone), action)
        return everyone
