"""Finding the backend for what a user's factory made."""

from typing import Any

from vecmarl.backends.base import Backend
from vecmarl.backends.gymnasium import Gymnasium, GymnasiumTeam
from vecmarl.backends.mushroom import Mushroom
from vecmarl.backends.pettingzoo import Parallel, TurnBased

_BY_BASE_CLASS: dict[tuple[str, str], type[Backend]] = {
    ("gymnasium", "Env"): Gymnasium,
    ("pettingzoo", "ParallelEnv"): Parallel,
    ("pettingzoo", "AECEnv"): TurnBased,
    ("mushroom_rl", "Environment"): Mushroom,
}


def adapt(env: Any, multi_agent: bool) -> Backend:
    """Goes by the names of base classes, so no library is imported only to be ruled out."""
    if isinstance(env, Backend):
        return env
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(env).__mro__}
    for base, backend in _BY_BASE_CLASS.items():
        if base in bases:
            return (GymnasiumTeam if multi_agent and backend is Gymnasium else backend)(env)
    raise TypeError(
        "env_fn must return one Gymnasium, PettingZoo or MushroomRL environment, "
        f"got {type(env).__name__}"
    )
