"""Resets and steps: fixed shapes, no host sync, any device."""

import torch
from torch import Tensor

from vecmarl.core.episodes import Episode
from vecmarl.core.fields import Tensors
from vecmarl.core.masks import select
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.envs.rideshare.tasks import driver_of, goal_of, status_of
from vecmarl.envs.rideshare.tensor.demand import DrawnDemand, ScheduledDemand
from vecmarl.envs.rideshare.tensor.rewards import Outcome, driver_rewards


class Dynamics:
    def __init__(self, config: RideshareConfig, device: torch.device) -> None:
        self.config, self.max_tasks = config, config.n_tasks
        self.demand = (ScheduledDemand if config.n_schedules else DrawnDemand)(config, device)
        self.slots = torch.arange(config.n_tasks, device=device)
        self.numbers = torch.arange(config.drivers, device=device)
        self.starts = torch.tensor(config.starts, dtype=torch.int32, device=device)
        self.grid = torch.tensor([config.grid_height, config.grid_width], device=device)

    def reset(self, episode: Episode) -> Tensors:
        n_envs, n_drivers, fixed = len(episode.clock), len(self.numbers), len(self.starts)
        drawn = episode.random.integers((n_drivers - fixed, 2), 0, self.grid).int()
        state = {
            "drivers": torch.cat([self.starts.expand(n_envs, -1, -1), drawn], 1),
            "passengers": drawn.new_full((n_envs, self.max_tasks, c.TASK_SIZE), c.PAD),
            "since": drawn.new_zeros(n_envs, self.max_tasks),
            "count": drawn.new_zeros(n_envs),
            "delivered": drawn.new_zeros(n_envs),
            "invalid_action": drawn.new_zeros(n_envs, n_drivers, dtype=torch.bool),
            **self.demand.begin(episode, episode.random),
        }
        return self._admit(state, torch.zeros_like(episode.clock))

    def step(
        self, state: Tensors, action: Tensor, episode: Episode
    ) -> tuple[Tensors, Tensor, Tensor]:
        """Works in place on `state`, which is a scratch copy."""
        passengers, now = state["passengers"], episode.clock
        verb, slot, state["invalid_action"], refused = self._decode(passengers, action)
        named = _take(passengers, slot)
        offset = select(verb != c.NOOP, goal_of(named) - state["drivers"], named.new_zeros(()))
        gap = (offset * offset).sum(-1)

        move = self._move(offset)
        state["drivers"] = state["drivers"] + move
        carrier = passengers[..., c.RIDING_BY]
        cars = _take(state["drivers"], carrier.clamp(min=0).long())
        passengers[..., c.Y : c.X + 1] = select(
            carrier != c.PAD, cars, passengers[..., c.Y : c.X + 1]
        )

        picked, dropped = (verb == c.ACCEPTED) & (gap == 0), (verb == c.RIDING) & (gap == 0)
        accepter, picker, dropper = (
            self._by_passenger(slot, done)
            for done in (self._settle_accepts(verb == c.WAITING, slot, gap), picked, dropped)
        )
        claim = torch.maximum(passengers[..., c.ACCEPTED_BY], accepter)
        passengers[..., c.ACCEPTED_BY] = torch.where(picker == c.PAD, claim, c.PAD)
        passengers[..., c.RIDING_BY] = torch.maximum(carrier, picker)
        # GCC 12 can miscompile (a != b) | (c != d).
        stamped = torch.maximum(accepter, picker) > c.PAD
        state["since"] = torch.where(stamped, now[:, None].int(), state["since"])
        state["delivered"] = state["delivered"] + dropped.sum(1).int()
        state = self._admit(self._remove(state, dropper != c.PAD), now + 1)

        outcome = Outcome(verb, refused, picked, dropped, named[..., c.FARE], move)
        reward = driver_rewards(self.config, state, outcome, *self.loads(state["passengers"]), now)
        return state, reward, torch.zeros_like(now, dtype=torch.bool)

    def redraw(self, state: Tensors, episode: Episode) -> Tensors:
        return self.demand.redraw(state, episode.clock, episode.random.fork())

    def loads(self, passengers: Tensor) -> tuple[Tensor, Tensor]:
        """How many passengers each driver has accepted, and how many ride with it."""
        accepted, riding = (
            (passengers[:, None, :, column] == self.numbers[:, None]).sum(-1, dtype=torch.int32)
            for column in (c.ACCEPTED_BY, c.RIDING_BY)
        )
        return accepted, riding

    def visible(self, passengers: Tensor) -> Tensor:
        """`[E, A, T]`: a driver sees the waiting passengers and its own."""
        own = driver_of(passengers)[:, None] == self.numbers[:, None]
        return own | (status_of(passengers) == c.WAITING)[:, None]

    def full(self, passengers: Tensor) -> Tensor:
        """`[E, A]`: who may not accept."""
        accepted, riding = self.loads(passengers)
        return (accepted + riding >= self.config.pool_limit) & self.config.standard

    def _decode(self, passengers: Tensor, action: Tensor) -> tuple[Tensor, ...]:
        """`[E, A]` each: the verb and its slot, and whether the action is invalid, or refused."""
        if self.config.pairs:
            row, acts = action[..., 0], action[..., 1] != c.NOOP
        else:
            row, acts = action - 1, action != 0
        seen = self.visible(passengers).cumsum(-1)
        slot = (seen <= row[..., None]).sum(-1).clamp(max=self.max_tasks - 1)
        status = status_of(passengers).gather(1, slot)
        fits = acts & (row >= 0) & (row < seen[..., -1])
        if self.config.pairs:
            fits = fits & (action[..., 1] == status)
        refused = fits & (status == c.WAITING) & self.full(passengers)
        legal = fits & ~refused
        return torch.where(legal, status, c.NOOP), slot, acts & ~legal, refused

    def _move(self, offset: Tensor) -> Tensor:
        if self.config.use_fast_travel:
            return offset
        if self.config.use_diagonal_travel:
            return offset.sign()
        dy, dx = offset.unbind(-1)
        # Ties go north, then east, then south.
        vertical = torch.where(dy.abs() == dx.abs(), (dy < 0) | (dx < 0), dy.abs() > dx.abs())
        return offset.sign() * torch.stack([vertical, ~vertical], -1)

    def _settle_accepts(self, accepts: Tensor, slot: Tensor, gap: Tensor) -> Tensor:
        """Who gets the passenger that it named. The smallest gap wins, then the lowest number."""
        rivals = accepts[:, :, None] & accepts[:, None] & (slot[:, :, None] == slot[:, None])
        if not self.config.standard:  # all contests of a row form one pool
            contested = rivals.sum(-1) > 1
            rivals = contested[:, :, None] & contested[:, None]
        rank = gap * len(self.numbers) + self.numbers
        return accepts & ~(rivals & (rank[:, None] < rank[:, :, None])).any(-1)

    def _by_passenger(self, slot: Tensor, done: Tensor) -> Tensor:
        """`[E, T]`: the driver that did it to each passenger, or PAD."""
        hit = done[..., None] & (slot[..., None] == self.slots)
        return torch.where(hit, self.numbers[:, None], c.PAD).amax(1).int()

    def _remove(self, state: Tensors, leaving: Tensor) -> Tensors:
        order, filled = front_order((self.slots < state["count"][:, None]) & ~leaving)
        return {
            **state,
            "passengers": torch.where(filled[..., None], _take(state["passengers"], order), c.PAD),
            "since": torch.where(filled, state["since"].gather(1, order), 0),
            "count": filled.sum(1, dtype=torch.int32),
        }

    def _admit(self, state: Tensors, time: Tensor) -> Tensors:
        """Appends the trips that are due, as far as there is room."""
        trips, own = self.demand.upcoming(state, self.max_tasks)
        count = state["count"][:, None]
        enters = (trips[..., c.TRIP_TIME] <= time[:, None]) & (self.slots + count < self.max_tasks)
        arrivals = enters.sum(1, dtype=torch.int32)
        new = (self.slots >= count) & (self.slots < count + arrivals[:, None])
        trips = _take(trips, (self.slots - count).clamp(min=0))
        unclaimed = torch.full_like(trips[..., :2], c.PAD)
        rows = torch.cat([trips[..., : c.TRIP_FARE], unclaimed, trips[..., c.TRIP_FARE :]], -1)
        taken = torch.stack([(enters & ~own).sum(1), (enters & own).sum(1)], 1)
        return {
            **state,
            "passengers": select(new, rows, state["passengers"]),
            "since": torch.where(new, trips[..., c.TRIP_TIME], state["since"]),
            "count": state["count"] + arrivals,
            "cursor": state["cursor"] + taken,
        }


def front_order(kept: Tensor) -> tuple[Tensor, Tensor]:
    """Indices that bring the last axis's kept entries to its front, and how far those reach."""
    size = kept.shape[-1]
    positions = torch.arange(size, device=kept.device)
    seen = kept.cumsum(-1)
    total = seen[..., -1:]
    target = torch.where(kept, seen - 1, total + positions - seen)
    order = torch.zeros_like(target).scatter(-1, target, positions.expand_as(target))
    return order, positions < total


def _take(rows: Tensor, index: Tensor) -> Tensor:
    return rows.gather(1, index[..., None].expand(-1, -1, rows.shape[-1]))
