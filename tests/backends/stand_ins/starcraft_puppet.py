"""The stand-in game, whose ground and units are whatever `scene.json` under SC2PATH says."""

import json
import os
from pathlib import Path

import starcraft


def scene():
    return json.loads(Path(os.environ["SC2PATH"], "scene.json").read_text())


class Puppet(starcraft.Game):
    def on_game_info(self, request, answer):
        super().on_game_info(request, answer)
        answer.start_raw.pathing_grid.data = bytes(scene()["ground"])

    def on_observation(self, request, answer):
        answer.observation.game_loop = self.loop
        for unit in scene()["units"]:
            answer.observation.raw_data.units.add(**unit)

    def on_action(self, request, answer):
        pass


if __name__ == "__main__":
    starcraft.Game = Puppet
    starcraft.main()
