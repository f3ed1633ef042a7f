"""`python -m tests.backends.hosted_battles SCENE GAME` drives backends by hand, and prints JSON.

It needs no torch, so it runs in the interpreter that has the real packages.
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import warnings

import numpy as np

from vecmarl.backends.base import Start
from vecmarl.backends.row import Row
from vecmarl.backends.smac import Smac, SmacLite, SmacV2
from vecmarl.backends.table import Tables

GAMES = {
    "smac": (Smac, {"map_name": "3m", "launch_timeout": 1000}),
    "smacv2": (SmacV2, {"map_name": "10gen_terran", "launch_timeout": 1000}),
    "smaclite": (SmacLite, {"map_name": "2s_vs_1sc", "episode_limit": 20}),
}


class Hosted(contextlib.closing):
    def __init__(self, game, seed=0, **options):
        kind, usual = GAMES[game]
        self.backend = kind(**usual, **options)
        super().__init__(self.backend)
        self.backend.time_limit = lambda seconds: contextlib.nullcontext()
        spec = self.backend.launch(seed)
        tables = Tables(spec, 1)
        actions = tables.actions.arrays(tables.actions.blank())
        actions[...] = 1  # stop
        self.row = Row(spec, tables.results.arrays(tables.results.blank()), actions, 0)
        np.random.seed(seed)
        random.seed(seed)
        self.first = self.reset(seed)

    def __enter__(self):
        return self

    def reset(self, seed=None):
        """The state after a reset and a step."""
        self.backend.reset(self.row, Start(seed, seed is not None, {}, None))
        self.backend.step(self.row)
        return self.row.info["global_state"].tolist()


def unseeded(game):
    def states(seed):
        with Hosted(game, seed, step_mul=2**14) as hosted:  # each reset launches a game
            return [hosted.first, hosted.reset(), hosted.reset()]

    return [states(0), states(0), states(1)]


def traces(game):
    def library_path():
        return subprocess.check_output("echo $LD_LIBRARY_PATH", shell=True, text=True)

    before = library_path()
    with Hosted(game):
        original = sys.modules[f"{game}.env"].StarCraft2Env
        return {
            "in scratch": os.listdir(os.environ["VECMARL_SCRATCH"]),
            "in tmp": os.listdir(tempfile.gettempdir()),
            "path before": before,
            "path after": library_path(),
            "patched": [
                name
                for name, member in vars(original).items()
                if "vecmarl" in str(getattr(member, "__module__", ""))
            ],
        }


def limits(game):
    with Hosted(game) as hosted:
        env = hosted.backend.env
        launch = env._run_config.start.keywords["timeout_seconds"]
        return {"launch": launch, "step": env._controller._client._sock.gettimeout()}


def neighbours(_):
    """Each still draws after another has been launched again, or closed."""
    with Hosted("smac") as one, Hosted("smacv2") as two, Hosted("smaclite") as lite:
        frames = [hosted.backend.render() for hosted in (one, two, lite)]
        one.reset(1)
        frames += [hosted.backend.render() for hosted in (one, two, lite)]
        two.backend.close()
        lite.reset()
        frames += [hosted.backend.render() for hosted in (one, lite)]
    return [*(bool(frame.std() > 0) for frame in frames), "SDL_VIDEODRIVER" not in os.environ]


def protobuf_warnings(game):
    with warnings.catch_warnings(record=True) as caught, Hosted(game):
        return [str(warning.message) for warning in caught if warning.category is UserWarning]


if __name__ == "__main__":
    scene, game = sys.argv[1:]
    print(json.dumps(globals()[scene](game)))
