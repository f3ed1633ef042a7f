"""What an adapter may ask a pool, beside its results."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

import torch

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError
from vecmarl.core.internals import Internals
from vecmarl.core.reports import Report, Reporter
from vecmarl.pool.dispatch import Dispatch

_MAX_STEPS = 1000
_SECONDS = 2.0


@dataclass
class PoolReporter(Reporter):
    """`ask` is the pool's way to `inspect`. `make_spares` is `None` if `info` cannot grow."""

    dispatch: Dispatch
    ask: Callable[..., list[Any]]
    make_spares: Callable[[], VectorizedEnvironment] | None
    reseeds: bool = True
    is_verbatim: bool = False
    is_pool = True

    def start(self) -> None:
        self.dispatch.sends_reports = True

    def reports(self, rows: Iterable[int]) -> list[Report]:
        return list(map(self.dispatch.latest.extras.read, rows))

    def has_unbatched(self) -> bool:
        return self.dispatch.latest.extras.has_unbatched()

    def inspect(self, question: str, rows: Sequence[int], *about: str) -> list[Any]:
        return self.ask(question, rows, *about)

    def discover_info(self) -> None:
        """Plays an episode at random in a pool of spare environments."""
        if self.make_spares is None:
            return
        spare: Any = None
        try:
            with self.make_spares() as spares:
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
                self.dispatch.latest.learn_from(spare.dispatch.latest)
