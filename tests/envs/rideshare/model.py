"""A plain, slow model of one rideshare environment, which shares no code with the engines."""

from dataclasses import dataclass

import numpy as np

f32 = np.float32


@dataclass(eq=False)
class Passenger:
    cell: tuple
    destination: tuple
    fare: int
    entered: int
    since: int
    status: int = 0
    driver: int | None = None


def squared(a, b):
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2


class Model:
    def __init__(self, config, schedule, index, starts):
        self.__dict__.update(config)
        self.standard = self.rules == "standard"
        self.schedule = [row for row in schedule if row[1] in (-1, index)]
        self.cells = [tuple(cell) for cell in starts]
        self.t, self.delivered, self.passengers, self.queue = 0, 0, [], []
        self.invalid = [False] * len(starts)
        self.enter(0)

    def enter(self, now):
        for time, _, y, x, to_y, to_x, fare in self.schedule:
            if time == now:
                self.queue.append(Passenger((y, x), (to_y, to_x), fare, time, time))
        while self.queue and len(self.passengers) < self.max_tasks:
            self.passengers.append(self.queue.pop(0))

    def seen(self, driver):
        return [p for p in self.passengers if p.driver in (None, driver)]

    def held(self, driver, statuses=(1, 2)):
        return sum(p.driver == driver and p.status in statuses for p in self.passengers)

    def full(self, driver):
        return self.standard and self.held(driver) >= self.pool_limit

    def next_cell(self, cell, goal):
        if self.use_fast_travel:
            return goal
        moves = [(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)]
        if self.use_diagonal_travel:
            moves += [(-1, -1), (-1, 1), (1, 1), (1, -1)]
        return min(((cell[0] + y, cell[1] + x) for y, x in moves), key=lambda c: squared(c, goal))

    def decode(self, driver, action):
        """The passenger named, whether the action was invalid, and whether a seat was lacking."""
        row, verb = action if self.action_format == "pair" else (action - 1, None)
        if verb == -1 or (verb is None and action == 0):
            return None, False, False
        seen = self.seen(driver)
        if not 0 <= row < len(seen) or verb not in (None, seen[row].status):
            return None, True, False
        if seen[row].status == 0 and self.full(driver):
            return None, True, True
        return seen[row], False, False

    def step(self, actions):
        drivers = range(len(self.cells))
        named, self.invalid, refused = map(list, zip(*map(self.decode, drivers, actions)))
        verbs = [p.status if p else -1 for p in named]
        gaps, lengths = {}, [f32(0)] * len(named)
        for i, p in enumerate(named):
            if p:
                goal, old = p.destination if p.status == 2 else p.cell, self.cells[i]
                gaps[i] = squared(old, goal)
                new = self.cells[i] = self.next_cell(old, goal)
                straight = f32(abs(new[0] - old[0]) + abs(new[1] - old[1]))
                diagonal = np.sqrt(f32(squared(old, new)))
                lengths[i] = diagonal if self.use_diagonal_travel else straight
        for p in self.passengers:
            if p.status == 2:
                p.cell = self.cells[p.driver]

        claims = [[i for i in drivers if verbs[i] == 0 and named[i] is p] for p in self.passengers]
        if not self.standard:
            pool = [i for claim in claims if len(claim) > 1 for i in claim]
            claims = [claim for claim in claims if len(claim) == 1] + [pool]
        for claim in filter(None, claims):
            i = min(claim, key=lambda i: (gaps[i], i))
            named[i].status, named[i].driver, named[i].since = 1, i, self.t
        arrived = [verbs[i] if gaps.get(i) == 0 else None for i in drivers]
        for i in drivers:
            if arrived[i] == 1:
                named[i].status, named[i].since = 2, self.t
            if arrived[i] == 2:
                self.passengers.remove(named[i])
                self.delivered += 1
        self.enter(self.t + 1)
        shared = self.shared_reward() if self.use_waiting_costs else f32(0)
        self.t += 1
        rewards = map(self.reward, drivers, verbs, named, arrived, refused, lengths)
        return [float(reward + shared) for reward in rewards]

    def reward(self, i, verb, passenger, arrived, refused, length):
        r = f32(0)
        if refused if self.standard else self.held(i) > self.pool_limit:
            r += f32(self.pool_limit_cost)
        if verb == -1:
            r += f32(self.noop_cost)
        if verb == 0:
            r += f32(self.accept_cost)
        if self.standard and arrived == 1:
            r += f32(self.pick_cost)
        if self.standard and arrived == 2:
            r += f32(passenger.fare) + f32(self.drop_cost)
        if not self.standard and arrived == 2 and passenger.fare > 0:
            r += f32(passenger.fare) - f32(self.drop_cost)
        m = length * f32(self.move_cost)
        if self.use_variable_move_cost:
            m /= f32(self.held(i, (2,) if self.standard else (1, 2)) + 1)
        return r + m

    def shared_reward(self):
        waits = [[self.t - p.since for p in self.passengers if p.status == s] for s in range(3)]
        if self.standard:
            a = sum(wait >= self.wait_limit[s] for s in range(3) for wait in waits[s])
            b = sum(wait >= self.long_wait_time for wait in waits[0])
            return f32(a) * f32(self.general_wait_cost) + f32(b) * f32(self.long_wait_cost)
        g = f32(0)
        for s in range(3):
            if waits[s] and waits[s][-1] >= self.wait_limit[s]:
                g += f32(self.general_wait_cost)
        if waits[0] and waits[0][-1] >= self.long_wait_time:
            g += f32(self.long_wait_cost)
        free = len(self.cells) * self.pool_limit - len(self.passengers)
        if len(waits[0]) >= free:
            g += f32(-0.5) * f32(free)
        return g

    def observe(self):
        drivers = range(len(self.cells))
        own = [[*self.cells[i], self.held(i, (1,)), self.held(i, (2,))] for i in drivers]
        tasks, masks = [], []
        for i in drivers:
            seen = self.seen(i)
            spare = self.max_tasks - len(seen)
            claim = {0: [-100, -100], 1: [i, -100], 2: [-100, i]}
            shown = [[*p.cell, *p.destination, *claim[p.status], p.fare, p.entered] for p in seen]
            tasks.append(shown + [[-100] * 8] * spare)
            masks.append(
                [True] + [p.status > 0 or not self.full(i) for p in seen] + [False] * spare
            )
        return {
            "self": own,
            "others": [own[:i] + own[i + 1 :] for i in drivers],
            "tasks": tasks,
            "time": [[self.t]] * len(own),
            "action_mask": masks,
            "invalid_action": self.invalid,
            "delivered": self.delivered,
            "waiting": sum(p.status == 0 for p in self.passengers),
            "queued": len(self.queue),
            "truncated": self.t >= self.max_steps,
        }
