"""The simulation in batched torch: flight, sensing, and the order of a scenario's hooks."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from vecmarl import Episode
from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.config import CONTACT, TRAIL, USER_HEIGHT, UrbanConfig
from vecmarl.envs.urban.energy import propulsion_power
from vecmarl.envs.urban.tensor.cities import DrawnCities, GivenCities
from vecmarl.envs.urban.tensor.scenario import Scenario, Volume, World
from vecmarl.envs.urban.vectors import at_height, dot, from_angle

# The simulation's entries that each hook may replace.
WRITABLE = {"reset": ("users",), "move_users": ("users",), "step": ("battery", "power")}


class Dynamics:
    """`own` lists the scenario's entries of the state, once `reset` has run."""

    def __init__(self, config: UrbanConfig, scenario: Scenario, device: torch.device) -> None:
        self.config, self.scenario, self.volume = config, scenario, Volume(config, device)
        self.cities = (GivenCities if config.given_cities else DrawnCities)(config, device)
        self.own: tuple[str, ...] = ()
        self.beams, self.moves, self.fixed_uavs, self.fixed_users = (
            torch.tensor(array, device=device)
            for array in (config.beams, config.moves, config.fixed_uavs, config.fixed_users)
        )
        self._itself = torch.eye(config.n_uavs, dtype=torch.bool, device=device)

    def world(self, state: Mapping[str, Tensor]) -> World:
        return World(state, self.config, self.volume, self.cities)

    def reset(self, episode: Episode) -> Tensors:
        return self.begin(episode.random, episode.options)

    def begin(self, random: RandomStreams, options: Mapping[str, Tensor]) -> Tensors:
        config = self.config
        state = self.cities.draw(random.fork(), options)
        ground = self.cities.street_points(state, random, config.n_uavs)
        position = at_height(ground, random.uniform(config.n_uavs, *config.start_altitudes))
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
        state.update(self._accept("reset", added, own))
        if not self.own:
            self.own = tuple(own)
        return {**state, **self._sense(state)}

    def step(
        self, state: Tensors, action: Tensor, episode: Episode
    ) -> tuple[Tensors, Tensor, Tensor]:
        action = self.moves[action] if self.config.is_discrete else action
        state = {**state, **self._fly(state, action, episode.clock)}
        world, random = self.world(state), episode.random
        state.update(self._accept("move_users", self.scenario.move_users(world, random), self.own))
        state.update(self._sense(state))
        changes, reward = self.scenario.step(world, random)
        state.update(self._accept("step", changes, self.own))
        absorbing = (state["collided"] | (state["battery"] <= 0)).any(1)
        over = self.scenario.is_over(world)
        return state, reward, absorbing if over is None else absorbing | over

    def _accept(self, hook: str, changes: Tensors, own: Collection[str]) -> Tensors:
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

    def _fly(self, state: Tensors, action: Tensor, clock: Tensor) -> Tensors:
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

    def _sense(self, state: Tensors) -> Tensors:
        skyline, uav = self.cities.skyline(state), state["position"][:, :, None]
        uavs, users = torch.broadcast_tensors(uav, state["users"][:, None])
        los = skyline.line_of_sight(users.flatten(1, 2), uavs.flatten(1, 2))
        origins, beams = torch.broadcast_tensors(uav, self.beams)
        reach = self.config.lidar_max_range
        lidar = skyline.first_hit(origins.flatten(1, 2), beams.flatten(1, 2), reach)
        return {"los": los.view(uavs.shape[:-1]), "lidar": lidar.view(origins.shape[:-1])}
