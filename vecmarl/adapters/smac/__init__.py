"""SMAC's `StarCraft2Env`, over the default environment."""

from vecmarl.adapters.smac.battle import SETTINGS, SmacBattle
from vecmarl.adapters.smac.common import Smac
from vecmarl.adapters.smac.v2 import SmacV2Battle
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import check_environment
from vecmarl.envs.battle import Battle

__all__ = ["SETTINGS", "to_smac"]


def to_smac(
    env: VectorizedEnvironment, *, reward_scale: bool = True, state_last_action: bool = True
) -> Smac:
    """An object with `StarCraft2Env`'s methods. Agents need one `Discrete` action and a vector.

    The reward is the agents' mean. With no `global_state`, the state is all observations.
    A battle also has the members that describe units and maps, and takes SMAC's two keywords.
    """
    if isinstance(battle := check_environment(env).unwrapped, Battle):
        kind = SmacV2Battle if battle.inspect_row()[0].is_drawn else SmacBattle
        return kind(env, battle, reward_scale, state_last_action)
    if not (reward_scale and state_last_action):
        raise ValueError("reward_scale and state_last_action are for a battle in this process")
    return Smac(env)
