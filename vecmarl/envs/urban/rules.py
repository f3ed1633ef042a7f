"""The simulation in batched torch: flight, sensing, and the order of a scenario's hooks."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import actions
from vecmarl.envs.urban.cities.sources import CitySource
from vecmarl.envs.urban.config import CONTACT, TRAIL, USER_HEIGHT, Config
from vecmarl.envs.urban.energy import propulsion_power
from vecmarl.envs.urban.scenarios.base import Scenario
from vecmarl.envs.urban.vectors import at_height, dot, from_angle
from vecmarl.envs.urban.world import Volume, World

# The simulation's entries that each hook may replace.
WRITABLE = {"reset": ("users",), "move_users": ("users",), "step": ("battery", "power")}


class Rules:
    """`own` lists the scenario's entries of the state, once `reset` has run."""

    def __init__(
        self, config: Config, scenario: Scenario, cities: CitySource, device: torch.device
    ) -> None:
        self.config, self.scenario, self.cities = config, scenario, cities
        self.volume = Volume(config.volume_size, device)
        self.own: tuple[str, ...] = ()
        self.start_heights = [config.volume_size[2] * share for share in scenario.start_heights]
        angles = np.arange(config.num_lidar_beams) * 2 * math.pi / config.num_lidar_beams
        beams = np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1).round(12)
        self.beams = self.volume.size.new_tensor(beams * config.lidar_max_range)
        self.fixed_uavs, self.fixed_users = (
            self.beams[:0] if starts is None else starts.to(device)
            for starts in (config.uav_positions, config.user_positions)
        )
        self.is_discrete = config.action_format == "discrete"
        self.moves = self.beams.new_tensor(actions.moves(config, scenario))
        self._itself = torch.eye(config.n_uavs, dtype=torch.bool, device=device)

    def world(self, state: Mapping[str, Tensor]) -> World:
        return World(state, self.config, self.volume, self.cities)

    def reset(self, random: RandomStreams, options: Mapping[str, Tensor]) -> State:
        config = self.config
        state = self.cities.draw(random.fork(), options)
        ground = self.cities.street_points(state, random, config.n_uavs)
        position = at_height(ground, random.uniform(config.n_uavs, *self.start_heights))
        users = at_height(self.cities.street_points(state, random, config.n_users), USER_HEIGHT)
        if config.uav_positions is not None:
            position = self.fixed_uavs.expand_as(position)
        if config.user_positions is not None:
            users = self.fixed_users.expand_as(users)
        zeros = torch.zeros_like(position[..., 0])
        state.update(
            position=position,
            velocity=torch.zeros_like(position),
            battery=zeros + config.battery_capacity,
            power=zeros,
            collided=zeros.bool(),
            trail=position[:, None].expand(-1, TRAIL, -1, -1),
            users=users,
        )
        added = self.scenario.reset(self.world(state), random.fork())
        for name, entry in added.items():
            shape = state[name].shape if name in state else (len(zeros), *entry.shape[1:])
            if entry.shape != shape:
                raise ValueError(
                    f"{type(self.scenario).__name__}.reset must return {name!r} with shape "
                    f"{tuple(shape)}, got {tuple(entry.shape)}"
                )
        own = [name for name in added if name not in (*state, "los", "lidar")]
        state.update(self.accept("reset", added, own))
        if not self.own:
            self.own = tuple(own)
        return {**state, **self._sense(state)}

    def step(
        self, state: State, action: Tensor, clock: Tensor, random: RandomStreams
    ) -> tuple[State, Tensor, Tensor]:
        action = self.moves[action] if self.is_discrete else action
        state = {**state, **self._fly(state, action, clock)}
        world = self.world(state)
        state.update(self.accept("move_users", self.scenario.move_users(world, random), self.own))
        state.update(self._sense(state))
        changes, reward = self.scenario.step(world, random)
        state.update(self.accept("step", changes, self.own))
        absorbing = (state["collided"] | (state["battery"] <= 0)).any(1)
        over = self.scenario.is_over(world)
        return state, reward, absorbing if over is None else absorbing | over

    def accept(self, hook: str, changes: State, own: Collection[str]) -> State:
        """What a hook returned, once it is found to be the hook's to change."""
        for name in changes:
            if name not in own and name not in WRITABLE[hook]:
                raise ValueError(
                    f"{type(self.scenario).__name__}.{hook} returned {name!r}, and may return "
                    f"only {[*WRITABLE[hook], *own]}: a scenario makes its own entries in reset"
                )
        if "users" in changes:
            return {**changes, "users": self.volume.clamp(changes["users"].float())}
        return changes

    def _fly(self, state: State, action: Tensor, clock: Tensor) -> State:
        config, start = self.config, state["position"]
        speed, heading, climb = action.unbind(-1)
        wanted = at_height(from_angle(heading) * speed[..., None], climb)
        end = self.volume.clamp(start + wanted * config.dt)
        move = end - start
        reach = config.max_horizontal_speed * config.dt
        clear = self.cities.skyline(state).line_of_sight(start, end, reach)
        velocity = move / config.dt
        power = propulsion_power(velocity)
        newest = torch.arange(TRAIL, device=clock.device) == (clock[:, None] + 1) % TRAIL
        return {
            "position": end,
            "velocity": velocity,
            "battery": (state["battery"] - power * config.dt).clamp(min=0),
            "power": power,
            "collided": ~clear | (end[..., 2] <= 0) | self._touch(start, move),
            "trail": torch.where(newest[..., None, None], end[:, None], state["trail"]),
        }

    def _touch(self, start: Tensor, move: Tensor) -> Tensor:
        """Whether each UAV comes within CONTACT of another at any moment of the step."""
        gap, closing = start[:, :, None] - start[:, None], move[:, None] - move[:, :, None]
        when = (dot(gap, closing) / dot(closing, closing).clamp(min=1e-12)).clamp(0, 1)
        nearest = gap - when[..., None] * closing
        return ((dot(nearest, nearest) <= CONTACT**2) & ~self._itself).any(-1)

    def _sense(self, state: State) -> State:
        skyline, uav = self.cities.skyline(state), state["position"][:, :, None]
        uavs, users = torch.broadcast_tensors(uav, state["users"][:, None])
        los = skyline.line_of_sight(users.flatten(1, 2), uavs.flatten(1, 2))
        origins, beams = torch.broadcast_tensors(uav, self.beams)
        reach = self.config.lidar_max_range
        lidar = skyline.first_hit(origins.flatten(1, 2), beams.flatten(1, 2), reach)
        return {"los": los.view(uavs.shape[:-1]), "lidar": lidar.view(origins.shape[:-1])}
