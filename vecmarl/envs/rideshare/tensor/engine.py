"""The tensor code, put together."""

import torch
from torch import Tensor

from vecmarl.core.actions import sample_legal
from vecmarl.core.streams import RandomStreams
from vecmarl.core.trees import Info
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.envs.rideshare.tasks import as_pairs
from vecmarl.envs.rideshare.tensor.dynamics import Dynamics
from vecmarl.envs.rideshare.tensor.observations import Observer
from vecmarl.toolkit import Hooks


def hooks(config: RideshareConfig, device: torch.device) -> Hooks:
    dynamics = Dynamics(config, device)
    observer = Observer(dynamics, device)
    return Hooks(dynamics.reset, dynamics.step, observer.observe, dynamics.redraw, _sample)


def _sample(info: Info, random: RandomStreams) -> Tensor:
    index = sample_legal(random.bits(info["action_mask"].shape[1]), info["action_mask"])
    return as_pairs(index, info["action_verb"]) if "action_verb" in info else index
