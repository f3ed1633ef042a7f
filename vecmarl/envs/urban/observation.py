"""From the state to scaled observations and `info`."""

import torch
from torch import Tensor

from vecmarl.core.engine import Info, State
from vecmarl.envs.urban.rules import Rules
from vecmarl.envs.urban.scenarios.sight import share
from vecmarl.envs.urban.world import World

SHOWN = ("position", "velocity", "battery", "power", "collided")


class Observer:
    """Scales are reciprocals in float32, whose product with a bound never rounds above 1."""

    def __init__(self, rules: Rules) -> None:
        config, volume = rules.config, rules.volume
        self.rules = rules
        self.shared_width = 7 + (config.n_users > 0)  # of `self`, before any features
        self.position_scale, self.offset_scale = 1 / volume.high, 1 / volume.size
        speeds = [config.max_horizontal_speed] * 2 + [config.max_vertical_speed]
        self.velocity_scale = 1 / volume.size.new_tensor(speeds)
        uavs = torch.arange(config.n_uavs, device=volume.size.device)
        self._teammates = uavs[:-1] + (uavs[:-1] >= uavs[:, None])

    def observe(self, state: State) -> tuple[State, Info]:
        config, position = self.rules.config, state["position"]
        own = [
            position * self.position_scale,
            (state["velocity"] * self.velocity_scale).clamp(-1, 1),
        ]
        own.append((state["battery"] / config.battery_capacity).clamp(0, 1)[..., None])
        obs = {
            "lidar": state["lidar"],
            "others": (position[:, self._teammates] - position[:, :, None]) * self.offset_scale,
        }
        if config.n_users:
            own.append(share(state["los"])[..., None])
        features, global_features = self.scenario_features(self.rules.world(state))
        obs["self"] = torch.cat(own if features is None else [*own, features], -1)
        if config.n_users:
            offsets = (state["users"][:, None] - position[:, :, None]) * self.offset_scale
            obs["users"] = torch.cat([offsets, state["los"][..., None].float()], -1)
        height = (state["mean_height"] * self.offset_scale[2]).clamp(max=1)
        whole = [state["built_share"][:, None], height[:, None], obs["self"].flatten(1)]
        whole.append((state["users"] * self.position_scale).flatten(1))
        if global_features is not None:
            whole.append(global_features)
        names = [*SHOWN, *self.rules.cities.metrics, *self.rules.scenario.metrics]
        info = {name: state[name] for name in names}
        if config.n_users:
            info.update(los=state["los"], user_position=state["users"])
        size = self.rules.volume.size.repeat(len(position), 1)
        return obs, {**info, "volume_size": size, "global_state": torch.cat(whole, 1)}

    def scenario_features(self, world: World) -> list[Tensor | None]:
        scenario = self.rules.scenario
        both = scenario.features(world), scenario.global_features(world)
        return [None if part is None else part.float().clamp(-1, 1) for part in both]
