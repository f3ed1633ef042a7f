"""From the state to scaled observations and `info`."""

import torch
from torch import Tensor

from vecmarl import Episode
from vecmarl.core.fields import Tensors
from vecmarl.core.trees import Info
from vecmarl.envs.urban.tensor.dynamics import Dynamics
from vecmarl.envs.urban.tensor.sight import share

SHOWN = ("position", "velocity", "battery", "power", "collided")


class Observer:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, config, volume = dynamics, dynamics.config, dynamics.volume
        self.position_scale, self.offset_scale, self.velocity_scale = map(
            volume.size.new_tensor,
            (config.position_scale, config.offset_scale, config.velocity_scale),
        )
        uavs = torch.arange(config.n_uavs, device=volume.size.device)
        self._teammates = uavs[:-1] + (uavs[:-1] >= uavs[:, None])

    def observe(self, state: Tensors, episode: Episode) -> tuple[Tensors, Info]:
        config, position = self.dynamics.config, state["position"]
        own = [
            position * self.position_scale,
            (state["velocity"] * self.velocity_scale).clamp(-1, 1),
            (state["battery"] / config.battery_capacity).clamp(0, 1)[..., None],
        ]
        obs = {
            "lidar": state["lidar"],
            "others": (position[:, self._teammates] - position[:, :, None]) * self.offset_scale,
        }
        if config.n_users:
            own.append(share(state["los"])[..., None])
        features, global_features = self.features(state)
        obs["self"] = torch.cat(own if features is None else [*own, features], -1)
        if config.n_users:
            offsets = (state["users"][:, None] - position[:, :, None]) * self.offset_scale
            obs["users"] = torch.cat([offsets, state["los"][..., None].float()], -1)
        height = (state["mean_height"] * self.offset_scale[2]).clamp(max=1)
        whole = [state["built_share"][:, None], height[:, None], obs["self"].flatten(1)]
        whole.append((state["users"] * self.position_scale).flatten(1))
        if global_features is not None:
            whole.append(global_features)
        names = [*SHOWN, *self.dynamics.cities.metrics, *self.dynamics.scenario.metrics]
        info = {name: state[name] for name in names}
        if config.n_users:
            info.update(los=state["los"], user_position=state["users"])
        size = self.dynamics.volume.size.repeat(len(position), 1)
        return obs, {**info, "volume_size": size, "global_state": torch.cat(whole, 1)}

    def features(self, state: Tensors) -> list[Tensor | None]:
        scenario, world = self.dynamics.scenario, self.dynamics.world(state)
        both = scenario.features(world), scenario.global_features(world)
        return [None if part is None else part.float().clamp(-1, 1) for part in both]
