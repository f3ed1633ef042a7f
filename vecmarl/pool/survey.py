"""Finding out what environments report, for a library that must know before they play."""

import warnings
from collections.abc import Callable
from time import monotonic
from typing import Any

from vecmarl.core.errors import EnvError

_MAX_STEPS = 1000
_SECONDS = 2.0


def play_spares(make: Callable[[], Any]) -> Any:
    """Plays an episode at random in a pool of spare environments, and returns its board."""
    board = None
    try:
        with make() as spares:
            board = spares._settled().board
            spares.reset_all()
            deadline = monotonic() + _SECONDS
            for _ in range(_MAX_STEPS):
                _, _, absorbing, info = spares.step_all(None, spares.sample_actions())
                if (absorbing | info["truncated"]).all() or monotonic() > deadline:
                    break
    except EnvError as error:
        message = f"the masks and metrics may be incomplete, as a spare {error}"
        warnings.warn(message, stacklevel=1)
    return board
