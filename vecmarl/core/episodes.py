"""Each row's clock, flags, options and place in its random stream."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.errors import NotResetError
from vecmarl.core.masks import all_true, assign, on_host, restoring
from vecmarl.core.options import Option, default_options
from vecmarl.core.streams import RandomStreams, derive, keys_of_seeds, row_keys, streams_of

# The children of an episode's key. STEP and OBSERVE have a child for each value of the clock.
RESET, STEP, OBSERVE = 0, 1, 2
# The child of a row's key that `sample_actions` uses. Episodes count up from -1.
SAMPLES = -2
_NO_PROCESS = -1

# `[E]` booleans. A table on the CPU takes arrays too.
Flags = Tensor | np.ndarray


class Rows(NamedTuple):
    """`[E]` each: tensors, or numpy views of them."""

    key: Any
    index: Any
    episode: Any
    clock: Any
    samples: Any
    running: Any
    absorbing: Any
    truncated: Any


class Episode:
    """What a hook may know of the episodes that it works on. Do not write to it.

    clock: int64 `[E]`, the steps completed.
    index: int64 `[E]`, each environment's number, counted from `first_env`.
    options: name to `[E]` values.
    """

    def __init__(self, rows: Rows, options: dict[str, Tensor], purpose: int) -> None:
        self.clock: Tensor = rows.clock
        self.index: Tensor = rows.index
        self.options = options
        self._rows = rows
        self._purpose = purpose
        self._random: RandomStreams | None = None

    @property
    def random(self) -> RandomStreams:
        """Streams that belong to this hook, episode and step."""
        if self._random is None:
            self._random = streams_of(self._keys())
        return self._random

    def _keys(self) -> Tensor:
        keys = derive(derive(self._rows.key, self._rows.episode), self._purpose)
        return keys if self._purpose == RESET else derive(keys, self.clock)


class EpisodeTable:
    """The book-keeping that all environments share. Tensors are only ever changed in place."""

    _drawn_in: int | None = None  # the process that took a seed from the system

    def __init__(
        self,
        n_envs: int,
        seed: int | None,
        first_env: int,
        horizon: float,
        declared: Mapping[str, Option],
        device: torch.device,
    ) -> None:
        counters = [torch.zeros(n_envs, dtype=torch.int64, device=device) for _ in range(5)]
        flags = [torch.zeros(n_envs, dtype=torch.bool, device=device) for _ in range(3)]
        self.rows = Rows(*counters, *flags)
        self.declared = dict(declared)
        self.options = default_options(declared, n_envs, device)
        self._first_env = first_env
        self.horizon = int(min(horizon, 2**62))
        self._views: Rows | None = None
        self.seed(seed)

    def __getstate__(self) -> dict[str, Any]:
        drawn_in = self._drawn_in and _NO_PROCESS
        # A copied view would not follow its tensor.
        return {**self.__dict__, "_views": None, "_drawn_in": drawn_in}

    @property
    def views(self) -> Rows:
        """The rows in the form that is cheapest to work on: numpy's on a CPU."""
        if not on_host(self.rows.key):
            return self.rows
        if self._views is None:
            self._views = Rows(*[tensor.numpy() for tensor in self.rows])
        return self._views

    def tensors(self) -> dict[str, Tensor]:
        """Everything, under its name in a snapshot."""
        options = {f"option.{name}": values for name, values in self.options.items()}
        return {**dict(zip(Rows._fields, self.rows)), **options}

    def episode(self, purpose: int, rows: Tensor | None = None) -> Episode:
        if rows is None:
            return Episode(self.rows, self.options, purpose)
        options = {name: values[rows] for name, values in self.options.items()}
        return Episode(Rows(*[tensor[rows] for tensor in self.rows]), options, purpose)

    def episode_of(self, env: int) -> Episode:
        """One row on the CPU, with no `E` axis."""
        rows = Rows(*[tensor[env].cpu() for tensor in self.rows])
        return Episode(rows, {name: v[env].cpu() for name, v in self.options.items()}, OBSERVE)

    def seed(self, seed: int | None) -> None:
        rows = self.rows
        index = torch.arange(len(rows.key), device=rows.key.device) + self._first_env
        rows.key.copy_(row_keys(seed, index))
        rows.index.copy_(index)
        rows.episode.fill_(-1)
        rows.samples.zero_()
        self.given_seed, self._drawn_in = seed, os.getpid() if seed is None else None

    def part_from_copies(self) -> None:
        """Nobody chose an unseeded environment's episodes, so a copy or fork draws its own."""
        if self._drawn_in is None or torch.compiler.is_compiling() or self._drawn_in == os.getpid():
            return
        if self.rows.key.is_meta or (self.rows.episode >= 0).any():
            self._drawn_in = None
        else:
            self.seed(None)

    def reseed(self, mask: Tensor, seeds: Tensor, episode: int = 0) -> None:
        """Puts the masked rows in that episode of the streams of `seeds`."""
        assign(self.rows.key, mask, keys_of_seeds(seeds))
        self.rows.episode.masked_fill_(mask, episode)
        self.rows.samples.masked_fill_(mask, 0)

    def begin(self, mask: Flags) -> None:
        """Opens the next episode of the masked rows."""
        _, _, episode, clock, _, running, absorbing, truncated = self.views
        chosen = _cheap(mask)
        episode += chosen
        running |= chosen
        for values in (clock, absorbing, truncated):
            if isinstance(values, Tensor):
                values.masked_fill_(chosen, 0)
            else:
                values[chosen] = 0

    def active(self, mask: Flags, validate: bool) -> Tensor:
        """The masked rows that are in an episode."""
        rows = self.views
        if rows is not self.rows and all_true(rows.running):
            return mask if isinstance(mask, Tensor) else torch.from_numpy(mask)
        chosen = _cheap(mask)
        if validate and not self.rows.key.is_meta:
            unborn = chosen & ~(rows.running | rows.absorbing | rows.truncated)
            if unborn.any():
                first = torch.as_tensor(unborn).nonzero()[:8, 0].tolist()
                raise NotResetError(
                    f"environment {', '.join(map(str, first))} was never reset: "
                    "call reset_all first, or leave it out of env_mask"
                )
        if isinstance(chosen, np.ndarray):
            return torch.from_numpy(chosen & rows.running)
        return chosen & rows.running

    def tick(self, active: Flags, terminal: Flags) -> None:
        """Counts a step of the active rows."""
        _, _, _, clock, _, running, absorbing, truncated = self.views
        moved = _cheap(active)
        clock += moved
        absorbing |= moved & _cheap(terminal)
        truncated |= moved & (clock >= self.horizon) & ~absorbing
        running &= ~(absorbing | truncated)

    def fail(self, rows: Flags | list[int]) -> None:
        """Truncates the rows, whose episodes are lost."""
        views, rows = self.views, _cheap(rows) if isinstance(rows, Tensor) else rows
        views.running[rows], views.absorbing[rows], views.truncated[rows] = False, False, True

    def keeping_streams(self) -> AbstractContextManager[None]:
        """After the block, each row's random streams go on from where they are now."""
        return restoring(self.rows.key, self.rows.episode, self.rows.samples)

    def streams(self, purpose: int, device: torch.device) -> RandomStreams:
        """Those of a further purpose, for this step of each row's episode."""
        return streams_of(self.episode(purpose)._keys().to(device))

    def sample_keys(self) -> Tensor:
        """Those of the next `sample_actions`."""
        return derive(derive(self.rows.key, SAMPLES), self.rows.samples)

    def sample_streams(self) -> RandomStreams:
        streams = streams_of(self.sample_keys())
        self.rows.samples.add_(1)
        return streams


def _cheap(flags: Flags) -> Any:
    return flags.numpy() if not isinstance(flags, np.ndarray) and on_host(flags) else flags
