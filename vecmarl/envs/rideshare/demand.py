"""Where passengers come from: drawn each episode, or from schedules that all rows share.

Either way a row reads two lists of trips in time order, each from its `cursor` to its `end`:
the trips of every environment, and those of this one alone.
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.declaration import Choice
from vecmarl.core.engine import State
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import BatchWarning, check_integer
from vecmarl.core.options import Option
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.rideshare.columns import NEVER, TRIP_SIZE, TRIP_TIME
from vecmarl.envs.rideshare.config import Config
from vecmarl.envs.rideshare.schedule import load_schedule

LOWEST_FARE, HIGHEST_FARE = 5, 20
# A list is found by `schedule * LISTS + env + 1`.
LISTS = 2**40
MAX_SCHEDULES = 100_000


class DrawnDemand:
    """Every episode draws its own trips, uniformly, over the first 80% of its steps."""

    def __init__(self, config: Config, n_passengers: int, device: torch.device) -> None:
        self.most = n_passengers
        self.slots = max(self.most, 1)
        self.window = max(1, config.max_steps * 4 // 5)
        self.fares = (LOWEST_FARE, HIGHEST_FARE)
        self.choice = Choice.of(Option(self.most, 0, self.most), key="n_passengers")
        self.configuration: Any = self.most
        self.count = 0  # of schedules, whose tables are empty
        self.trips = torch.zeros(0, TRIP_SIZE, dtype=torch.int32, device=device)
        self.lists = self.ranks = self.trips[:, 0].long()
        cell = [config.grid_height, config.grid_width]
        self.low = torch.tensor([0, 0, 0, 0, LOWEST_FARE], device=device)
        self.high = torch.tensor([*cell, *cell, HIGHEST_FARE + 1], device=device)

    def begin(self, episode: Episode, random: RandomStreams) -> State:
        wanted = episode.options["n_passengers"]
        slots = torch.arange(self.slots, device=wanted.device)
        time = torch.where(slots < wanted[:, None], 0, NEVER).int()
        trips = torch.nn.functional.pad(time[..., None], (TRIP_TIME, 0))
        cursor = wanted.new_zeros(len(wanted), 2)
        end = torch.stack([wanted, torch.zeros_like(wanted)], 1)
        state = {"trips": trips, "cursor": cursor, "end": end}
        return {**state, **self.redraw(state, torch.full_like(wanted, -1), random)}

    def redraw(self, state: State, now: Tensor, random: RandomStreams) -> State:
        """New routes and fares for those not yet seen, and new times for those not yet due."""
        trips, now = state["trips"], now[:, None]
        slots = torch.arange(self.slots, device=now.device)
        unseen = (slots >= state["cursor"][:, :1]) & (slots < state["end"][:, :1])
        routes = random.integers((self.slots, TRIP_TIME), self.low, self.high).int()
        later = random.integers(self.slots, now + 1, (now + 2).clamp(min=self.window)).int()
        time = trips[..., TRIP_TIME]
        time = torch.where(unseen & (time > now), later, time).sort(1).values
        routes = torch.where(unseen[..., None], routes, trips[..., :TRIP_TIME])
        return {"trips": torch.cat([routes, time[..., None]], -1)}

    def upcoming(self, state: State, count: int) -> tuple[Tensor, Tensor]:
        """The next `count` trips `[E, count, 6]`, and whether each is the row's own."""
        place = state["cursor"][:, :1] + torch.arange(count, device=self.low.device)
        index = place.clamp(max=self.slots - 1)[..., None].expand(-1, -1, TRIP_SIZE)
        trips = torch.where(
            (place < state["end"][:, :1])[..., None], state["trips"].gather(1, index), NEVER
        )
        return trips, torch.zeros_like(place, dtype=torch.bool)

    def queued(self, state: State, now: Tensor) -> Tensor:
        due = (state["trips"][..., TRIP_TIME] <= now[:, None]).sum(1)
        return due - state["cursor"][:, 0]


class ScheduledDemand:
    """Given schedules, stored once in a table sorted by schedule, env, time and position."""

    def __init__(
        self, config: Config, sources: dict[str, Any], batch: range, device: torch.device
    ) -> None:
        self.count = check_integer("the number of schedules", len(sources), 1, MAX_SCHEDULES)
        loaded = [load_schedule(source, name, config) for name, source in sources.items()]
        rows = np.concatenate(loaded)
        time, env = rows[:, 0], rows[:, 1]
        in_time = (time >= 0) & (time <= config.max_steps)
        idle = ~in_time | ((env != -1) & ((env < batch.start) | (env >= batch.stop)))
        if idle.any():
            warnings.warn(
                f"{idle.sum()} of the schedule's {len(rows)} rows will never fire: their time is "
                f"outside 0..{config.max_steps}, or their env is neither -1 nor in "
                f"{batch.start}..{batch.stop - 1}",
                BatchWarning,
                stacklevel=6,
            )
        # Rows of environments outside the batch stay: a snapshot may bring one in.
        kept = in_time & (env >= -1) & (env < LISTS - 2)
        schedule = np.repeat(np.arange(self.count), [len(part) for part in loaded])
        rows, lists = rows[kept], (schedule * LISTS + np.where(kept, env, 0) + 1)[kept]
        by_time = np.argsort(rows[:, 0], kind="stable")
        ranks = np.argsort(lists[by_time], kind="stable")
        rows, lists = rows[by_time][ranks], lists[by_time][ranks]
        trips = np.column_stack([rows[:, 2:], rows[:, 0]]).astype(np.int32)

        names, list_number, sizes = np.unique(lists, return_inverse=True, return_counts=True)
        shared, own = np.zeros((2, self.count), np.int64)
        shared[names[names % LISTS == 0] // LISTS] = sizes[names % LISTS == 0]
        np.maximum.at(own, names // LISTS, np.where(names % LISTS == 0, 0, sizes))
        self.most = int((shared + own).max())
        self.fares = (int(rows[:, 6].min(initial=0)), int(rows[:, 6].max(initial=1)))
        self.choice = Choice.of(Option(-1, 0, self.count - 1), key="schedule")
        self.configuration: Any = [self.count, trips, lists, ranks]
        self.window = 0

        # A last row that never enters keeps every index valid, even for an empty schedule.
        last = np.iinfo(np.int64).max
        self.slots = len(trips)
        self.trips = torch.tensor(
            np.vstack([trips, np.full(TRIP_SIZE, NEVER, np.int32)]), device=device
        )
        self.lists, self.ranks, self.moments = (
            torch.tensor(np.append(column, last), device=device)
            for column in (lists, ranks, (list_number.astype(np.int64) << 32) + rows[:, 0])
        )

    def begin(self, episode: Episode, random: RandomStreams) -> State:
        chosen = episode.options["schedule"]
        first = torch.where(chosen < 0, random.integers((), 0, self.count), chosen) * LISTS
        names = torch.stack([first, first + episode.index.clamp(max=LISTS - 2) + 1], 1)
        return {
            "cursor": torch.searchsorted(self.lists, names),
            "end": torch.searchsorted(self.lists, names, right=True),
        }

    def redraw(self, state: State, now: Tensor, random: RandomStreams) -> State:
        return {}

    def upcoming(self, state: State, count: int) -> tuple[Tensor, Tensor]:
        """The next `count` trips `[E, count, 6]`, and whether each is the row's own."""
        place = state["cursor"][..., None] + torch.arange(count, device=self.trips.device)
        place = torch.where(place < state["end"][..., None], place, self.slots).flatten(1)
        merged = self.ranks[place].argsort(1)[:, :count]
        return self.trips[place.gather(1, merged)], merged >= count

    def queued(self, state: State, now: Tensor) -> Tensor:
        cursor, end = state["cursor"], state["end"]
        moment = (self.moments[cursor] >> 32 << 32) + now[:, None]
        due = torch.searchsorted(self.moments, moment, right=True) - cursor
        return torch.where(cursor < end, due.clamp(min=0), 0).sum(1)


Demand = DrawnDemand | ScheduledDemand


def make_demand(config: Config, batch: range, device: torch.device) -> Demand:
    n_passengers, schedule, schedules = config.n_passengers, config.schedule, config.schedules
    if sum(choice is not None for choice in (n_passengers, schedule, schedules)) > 1:
        raise ValueError("give only one of n_passengers, schedule and schedules")
    if schedule is not None:
        return ScheduledDemand(config, {"schedule": schedule}, batch, device)
    if schedules is None:
        return DrawnDemand(config, 40 if n_passengers is None else n_passengers, device)
    is_one = isinstance(schedules, str) or getattr(schedules, "ndim", 1) == 0
    if is_one or not hasattr(schedules, "__iter__"):
        raise TypeError(f"schedules must be a list of schedules, got {schedules!r:.80}")
    sources = {f"schedules[{number}]": source for number, source in enumerate(schedules)}
    return ScheduledDemand(config, sources, batch, device)
