"""The twin of `MobileUsers`."""

import math

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import mobility
from vecmarl.envs.urban.tasks.mobile_users import DRIFT_SPEEDS, FIRST_REACH, HOTSPOTS, LAST_REACH
from vecmarl.envs.urban.tensor import sight
from vecmarl.envs.urban.tensor.scenario import Scenario, World
from vecmarl.envs.urban.vectors import at_height, from_angle, length


class MobileUsers(Scenario):
    metrics = ("sojourn_time", "user_velocity")

    def reset(self, world: World, random: RandomStreams) -> Tensors:
        count, model = world.config.n_users, world.config.mobility_model
        speed, turn = self._draw_speed(world, random), random.uniform(count)
        if model == "manhattan":
            heading = from_angle((4 * turn).floor() * (math.pi / 2)).round()
        else:
            heading = from_angle(2 * math.pi * turn)
        state = {**sight.start_sojourn(world), "user_velocity": heading * speed[..., None]}
        if model == "gauss_markov":
            state["mean_velocity"] = state["user_velocity"]
        elif model == "rwp":
            state.update(waypoint=world.street_points(random, count), user_speed=speed)
        elif model == "hotspot":
            shares = random.uniform((HOTSPOTS, 2), -FIRST_REACH, FIRST_REACH)
            state["hotspots"] = shares * world.volume.high[:2]
            drift = from_angle(random.uniform(HOTSPOTS, 0, 2 * math.pi))
            state["hotspot_velocity"] = drift * random.uniform((HOTSPOTS, 1), *DRIFT_SPEEDS)
        return state

    def move_users(self, world: World, random: RandomStreams) -> Tensors:
        config, velocity = world.config, world["user_velocity"]
        model, dt = config.mobility_model, config.dt
        if model == "manhattan":
            return _walk(world, mobility.manhattan(velocity, random))[0]
        if model == "gauss_markov":
            mean, speeds = world["mean_velocity"], (config.ue_speed_min, config.ue_speed_max)
            state, bounce = _walk(world, mobility.gauss_markov(velocity, mean, random, speeds))
            return {**state, "mean_velocity": mean * bounce}
        ground = world["users"][..., :2]
        if model == "hotspot":
            centres, drift = world["hotspots"], world["hotspot_velocity"]
            strays = (centres.abs() > LAST_REACH * world.volume.high[:2]) & (centres * drift > 0)
            drift = torch.where(strays, -drift, drift)
            centres = centres + drift * dt
            velocity = _along_walls(world, mobility.hotspot(ground, velocity, centres))
            state, _ = _walk(world, velocity)
            return {**state, "hotspots": centres, "hotspot_velocity": drift}
        waypoint, speed = world["waypoint"], world["user_speed"]
        velocity, arrives = mobility.random_waypoint(ground, waypoint, speed, dt)
        state, bounce = _walk(world, velocity)
        renews = arrives | (bounce[..., 0] < 0)
        fresh = world.street_points(random, config.n_users)
        state["waypoint"] = torch.where(renews[..., None], fresh, waypoint)
        state["user_speed"] = torch.where(renews, self._draw_speed(world, random), speed)
        return state

    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        state = sight.count_sojourn(world)
        reward = world.config.w_los * sight.share(world["los"])
        reward = reward + world.config.w_sojourn * sight.steadiness(state["sojourn_time"])
        return state, reward - world.config.w_collision * world["collided"].float()

    def features(self, world: World) -> Tensor:
        return sight.steadiness(world["sojourn_time"])[..., None]

    def global_features(self, world: World) -> Tensor:
        return world["user_velocity"].flatten(1) / max(world.config.ue_speed_max, 1e-6)

    def _draw_speed(self, world: World, random: RandomStreams) -> Tensor:
        config = world.config
        return random.uniform(config.n_users, config.ue_speed_min, config.ue_speed_max)


def _along_walls(world: World, velocity: Tensor) -> Tensor:
    """Turns blocked users along an axis. A hotspot's pull would pin them to the wall for good."""

    def is_clear(course: Tensor) -> Tensor:
        end = world["users"] + at_height(course * world.config.dt, 0.0)
        return world.line_of_sight(world["users"], end)[..., None]

    x, y = length(velocity)[..., None].copysign(velocity).unbind(-1)
    along_x, along_y = torch.stack([x, 0 * y], -1), torch.stack([0 * x, y], -1)
    detour = torch.where(is_clear(along_x), along_x, along_y)
    return torch.where(is_clear(velocity), velocity, detour)


def _walk(world: World, velocity: Tensor) -> tuple[Tensors, Tensor]:
    """Moves the users, and gives `[E, M, 2]` factors: -1 where a wall or border turned one back."""
    users = world["users"]
    wanted = users + at_height(velocity * world.config.dt, 0.0)
    reached = world.volume.clamp(wanted)
    clear = world.line_of_sight(users, reached)[..., None]
    bounce = 2 * ((wanted == reached)[..., :2] & clear).float() - 1
    return {"users": torch.where(clear, reached, users), "user_velocity": velocity * bounce}, bounce
