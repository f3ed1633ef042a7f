"""Where passengers come from: drawn each episode, or from schedules that all rows share."""

import torch
from torch import Tensor

from vecmarl import Episode, RandomStreams
from vecmarl.envs.rideshare.columns import LISTS, NEVER, TRIP_SIZE, TRIP_TIME
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.toolkit import Tensors


class DrawnDemand:
    def __init__(self, config: RideshareConfig, device: torch.device) -> None:
        self.slots, self.window = config.n_trips, config.window
        cell = [config.grid_height, config.grid_width]
        self.low = torch.tensor([0, 0, 0, 0, config.fares[0]], device=device)
        self.high = torch.tensor([*cell, *cell, config.fares[1] + 1], device=device)

    def begin(self, episode: Episode, random: RandomStreams) -> Tensors:
        wanted = episode.options["n_passengers"]
        slots = torch.arange(self.slots, device=wanted.device)
        time = torch.where(slots < wanted[:, None], 0, NEVER).int()
        trips = torch.nn.functional.pad(time[..., None], (TRIP_TIME, 0))
        cursor = wanted.new_zeros(len(wanted), 2)
        end = torch.stack([wanted, torch.zeros_like(wanted)], 1)
        state = {"trips": trips, "cursor": cursor, "end": end}
        return {**state, **self.redraw(state, torch.full_like(wanted, -1), random)}

    def redraw(self, state: Tensors, now: Tensor, random: RandomStreams) -> Tensors:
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

    def upcoming(self, state: Tensors, count: int) -> tuple[Tensor, Tensor]:
        """The next `count` trips `[E, count, 6]`, and whether each is the row's own."""
        place = state["cursor"][:, :1] + torch.arange(count, device=self.low.device)
        index = place.clamp(max=self.slots - 1)[..., None].expand(-1, -1, TRIP_SIZE)
        trips = torch.where(
            (place < state["end"][:, :1])[..., None], state["trips"].gather(1, index), NEVER
        )
        return trips, torch.zeros_like(place, dtype=torch.bool)

    def queued(self, state: Tensors, now: Tensor) -> Tensor:
        due = (state["trips"][..., TRIP_TIME] <= now[:, None]).sum(1)
        return due - state["cursor"][:, 0]


class ScheduledDemand:
    def __init__(self, config: RideshareConfig, device: torch.device) -> None:
        self.count, self.slots = config.n_schedules, config.n_trips
        self.trips, self.lists, self.ranks = (
            t.to(device) for t in (config.trips, config.lists, config.ranks)
        )
        list_number = config.lists.unique_consecutive(return_inverse=True)[1]
        self.moments = ((list_number << 32) + config.trips[:, TRIP_TIME]).to(device)

    def begin(self, episode: Episode, random: RandomStreams) -> Tensors:
        chosen = episode.options["schedule"]
        first = torch.where(chosen < 0, random.integers((), 0, self.count), chosen) * LISTS
        names = torch.stack([first, first + episode.index.clamp(max=LISTS - 2) + 1], 1)
        return {
            "cursor": torch.searchsorted(self.lists, names),
            "end": torch.searchsorted(self.lists, names, right=True),
        }

    def redraw(self, state: Tensors, now: Tensor, random: RandomStreams) -> Tensors:
        return {}

    def upcoming(self, state: Tensors, count: int) -> tuple[Tensor, Tensor]:
        """The next `count` trips `[E, count, 6]`, and whether each is the row's own."""
        place = state["cursor"][..., None] + torch.arange(count, device=self.trips.device)
        place = torch.where(place < state["end"][..., None], place, self.slots).flatten(1)
        merged = self.ranks[place].argsort(1)[:, :count]
        return self.trips[place.gather(1, merged)], merged >= count

    def queued(self, state: Tensors, now: Tensor) -> Tensor:
        cursor, end = state["cursor"], state["end"]
        moment = (self.moments[cursor] >> 32 << 32) + now[:, None]
        due = torch.searchsorted(self.moments, moment, right=True) - cursor
        return torch.where(cursor < end, due.clamp(min=0), 0).sum(1)
