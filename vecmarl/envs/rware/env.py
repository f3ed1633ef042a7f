"""The warehouse as a `Simulator`."""

from typing import Any

import numpy as np
from numpy import float32, int16, uint8

import vecmarl
from vecmarl import Action, Metric, Observation, Scratch, State
from vecmarl.envs.rware import policies, rules, views
from vecmarl.envs.rware.config import WarehouseConfig
from vecmarl.envs.rware.picture import draw
from vecmarl.toolkit import Policy, Row, Tensors


class Warehouse(vecmarl.Simulator):
    """Robots carry requested shelves to a goal, and put them back in any free slot.

    docs/standard-tasks.md has the ids and the options.
    """

    Config = WarehouseConfig
    rules = vecmarl.Rules(rules.reset, rules.step, views.observe)

    def fields(self, config: WarehouseConfig) -> dict[str, Any]:
        robots, side, bits, form = (
            config.n_agents,
            config.side,
            config.msg_bits,
            config.observation_type,
        )
        length = views.OWN + side * side * views.cell_width(config)
        highest = [rules.TOGGLE_LOAD] + [1] * bits
        return {
            "shelf": State(config.is_slot.shape, uint8, 0, rules.REQUESTED),
            "cell": State((robots, 2), int16, 0, np.subtract(config.is_slot.shape, 1)),
            "heading": State(robots, uint8, 0, 3),
            "is_loaded": State(robots, bool),
            "is_owed": State(robots, bool),
            "message": State((robots, bits), bool),
            "idle_steps": State((), int, 0, 2**62),
            "deliveries": Metric((), int, 0, 2**62),  # in this episode
            "target": Scratch((robots, 2), int),
            "ahead": Scratch(robots, int),
            "queue": Scratch(robots, int),  # the longest line of robots that follow it
            "moves": Scratch(robots, bool),
            "load": Scratch(robots, uint8),
            "action": Action((robots, 1 + bits), int, 0, highest)
            if bits
            else Action(robots, int, 0, highest[0]),
            "view": Observation(
                (robots, length), float32, when=form == "flattened", kept=False, fill=None
            ),
            "features": Observation((robots, 6), float32, when=form == "image_dict"),
            "image": Observation((robots, 5, side, side), float32, 0, 1, when=form != "flattened"),
        }

    def mdp(self, config: WarehouseConfig) -> dict[str, Any]:
        return {"horizon": config.max_steps or None}

    def conditions(self, config: WarehouseConfig, state: Tensors, clock: Any) -> Tensors:
        shelves, cells = state["shelf"].flatten(1), state["cell"].long()
        places = cells[..., 0] * config.is_slot.shape[1] + cells[..., 1]
        under = shelves.gather(1, places.clamp(0, shelves.shape[1] - 1))
        n_requested, n_shelves = (shelves == rules.REQUESTED).sum(1), (shelves > 0).sum(1)
        return {
            "cell": (places.sort().values.diff() > 0).all(1)[:, None, None],
            "is_loaded": (under > 0) | ~state["is_loaded"],
            "shelf": (
                (n_requested == config.request_queue_size) & (n_shelves == config.is_slot.sum())
            )[:, None, None],
        }

    def baselines(self) -> dict[str, Policy]:
        """The script needs to know where it is, and to see its neighbours."""
        can_play = self.config["observation_type"] == "flattened" and self.config["sensor_range"]
        return {"scripted": self.policy_from(policies.patrol)} if can_play else {}

    def picture(self, config: WarehouseConfig, row: Row) -> np.ndarray:
        return draw(config, row)
