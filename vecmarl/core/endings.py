"""Where each agent's episode ends, which in a pool may be before its row's."""

from typing import Any

from torch import Tensor

from vecmarl.core.masks import select
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.spaces import Leaf, layout
from vecmarl.core.trees import Info, Tree, map_leaves


def own_endings(info: Info) -> Tensor:
    """`[E, A]` flags of the agents for whom `info["final_obs"]` holds a last observation."""
    return info["agent_absorbing"] | info["agent_truncated"]


def last_observations(mdp: MDPInfo, obs: Tree, info: Info, ended: Tensor) -> Tree:
    """`obs`, with `final_obs` for the `[E, A]` agents that `ended` and went straight on."""

    def last(leaf: Leaf, current: Tensor, final: Tensor) -> Tensor:
        return select(ended[:, leaf.columns], final, current)

    return map_leaves(last, layout(mdp.observation_space, mdp), obs, info["final_obs"])


def endings(absorbing: Any, info: Info) -> tuple[Any, Any]:
    """`[E, A]` flags of whose episode has ended, by termination and by truncation."""
    nobody = info["agent_mask"] & False
    own_cut = info.get("agent_truncated", nobody)
    terminated = info.get("agent_absorbing", nobody) | (absorbing[:, None] & ~own_cut)
    return terminated, (own_cut | info["truncated"][:, None]) & ~terminated
