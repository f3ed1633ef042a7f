"""Masked, vectorized multi-agent environments.

Names load on first use, so importing the package pulls in neither torch nor an extra.
"""

from typing import TYPE_CHECKING

from vecmarl.core.lazy import on_first_use

if TYPE_CHECKING:
    from vecmarl.core.check import check_env as check_env
    from vecmarl.core.driver import Rules as Rules
    from vecmarl.core.environment import VectorizedEnvironment as VectorizedEnvironment
    from vecmarl.core.episodes import Episode as Episode
    from vecmarl.core.errors import EnvError as EnvError
    from vecmarl.core.fields import Action as Action
    from vecmarl.core.fields import GlobalState as GlobalState
    from vecmarl.core.fields import Metric as Metric
    from vecmarl.core.fields import Observation as Observation
    from vecmarl.core.fields import Scratch as Scratch
    from vecmarl.core.fields import State as State
    from vecmarl.core.mdp_info import MDPInfo as MDPInfo
    from vecmarl.core.options import Option as Option
    from vecmarl.core.settings import setting as setting
    from vecmarl.core.simulator import Simulator as Simulator
    from vecmarl.core.streams import RandomStreams as RandomStreams
    from vecmarl.pool.pool import Pool as Pool
    from vecmarl.registry import make as make
    from vecmarl.registry import register as register
    from vecmarl.rollouts import evaluate as evaluate

__version__ = "0.1.0"

_HOMES = {
    "EnvError": "core.errors",
    "Episode": "core.episodes",
    "MDPInfo": "core.mdp_info",
    "Option": "core.options",
    "Pool": "pool.pool",
    "RandomStreams": "core.streams",
    "Rules": "core.driver",
    "Simulator": "core.simulator",
    "VectorizedEnvironment": "core.environment",
    "check_env": "core.check",
    "evaluate": "rollouts",
    "make": "registry",
    "register": "registry",
    "setting": "core.settings",
    **dict.fromkeys(("Action", "GlobalState", "Metric", "Observation"), "core.fields"),
    **dict.fromkeys(("Scratch", "State"), "core.fields"),
}
_SUBPACKAGES = ("adapters", "distributed", "envs", "lanes", "rollouts", "toolkit", "wrappers")

__all__ = list(_HOMES)

__getattr__ = on_first_use(__name__, *_SUBPACKAGES, **_HOMES)


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES, "__version__"]
