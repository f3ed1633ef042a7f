"""Finding the backend for what a user's factory made."""

from typing import Any

from vecmarl.backends.base import Backend
from vecmarl.backends.gymnasium import Gymnasium
from vecmarl.backends.mushroom import Mushroom
from vecmarl.backends.pettingzoo import PettingZoo

_BY_BASE_CLASS = {
    ("gymnasium", "Env"): Gymnasium,
    ("pettingzoo", "ParallelEnv"): PettingZoo,
    ("mushroom_rl", "Environment"): Mushroom,
}


def adapt(env: Any) -> Backend:
    """Goes by the names of base classes, so no library is imported only to be ruled out."""
    if isinstance(env, Backend):
        return env
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(env).__mro__}
    for base, backend in _BY_BASE_CLASS.items():
        if base in bases:
            return backend(env)  # type: ignore[abstract]
    hint = " Use its parallel_env." if ("pettingzoo", "AECEnv") in bases else ""
    raise TypeError(
        "env_fn must return one Gymnasium, PettingZoo parallel or MushroomRL environment, "
        f"got {type(env).__name__}.{hint}"
    )
