"""What an adapter may ask a pool, beside its results."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from time import monotonic
from typing import Any

import torch

from vecmarl.core.errors import EnvError
from vecmarl.core.internals import Internals
from vecmarl.core.reports import Report, Reporter
from vecmarl.pool.dispatch import Dispatch

_MAX_STEPS = 1000
_SECONDS = 2.0


class PoolReporter(Reporter):
    is_pool = True
    make_spares: Callable[[], Any] | None = None

    def __init__(
        self, dispatch: Dispatch, reseeds: bool, is_verbatim: bool, inspect: Callable[[], Any]
    ) -> None:
        self._inspect = inspect  # a weak reference, so that a dropped pool closes at once
        self._dispatch, self.latest = dispatch, dispatch.latest
        self.reseeds, self.is_verbatim = reseeds, is_verbatim

    def start(self) -> None:
        self._dispatch.sends_reports = True

    def reports(self, rows: Iterable[int]) -> list[Report]:
        return list(map(self.latest.extras.read, rows))

    def has_unbatched(self) -> bool:
        return self.latest.extras.has_unbatched()

    def inspect(self, question: str, rows: Sequence[int], *about: str) -> list[Any]:
        return self._inspect()(question, rows, *about)

    def discover_info(self) -> None:
        """Plays an episode at random, once, in a pool of spare environments."""
        make, self.make_spares = self.make_spares, None
        if make is None:
            return
        spare: Any = None
        try:
            with make() as spares:
                spare, deadline = Internals(spares).reporter, monotonic() + _SECONDS
                spares.reset_all()
                for _ in range(_MAX_STEPS):
                    _, _, absorbing, info = spares.step_all(None, spares.sample_actions())
                    if (absorbing | info["truncated"]).all() or monotonic() > deadline:
                        break
        except EnvError as error:
            message = f"the masks and metrics may be incomplete, as a spare {error}"
            warnings.warn(message, stacklevel=1)
        if spare is not None:
            with torch.inference_mode(False):
                self.latest.learn_from(spare.latest)
