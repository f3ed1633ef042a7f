"""As much of pysc2 and the game as SMAC's double needs, with the settings of `starcraft.py`."""

import copy
import os
import shutil
import subprocess
import tempfile
import time
from types import SimpleNamespace

MAX_LOOPS = 2**19


def setting(name):
    return float(os.environ.get(f"SC2_{name}", 0))


def note(line):
    with open(os.environ["SC2PATH"] + "/games.log", "a") as log:
        print(line, file=log)


class RunConfig:
    def __init__(self, version):
        os.listdir(os.environ["SC2PATH"] + "/Versions")
        self.tmp_dir, self.env = None, copy.deepcopy(os.environ)
        self.env["LD_LIBRARY_PATH"] = os.environ["SC2PATH"] + "/Libs"

    def start(self, timeout_seconds=360):
        return Process(tempfile.mkdtemp(prefix="sc-", dir=self.tmp_dir), timeout_seconds)


class Process:
    """Its own controller too."""

    def __init__(self, folder, timeout):
        self.folder, self.timeout, self.loop = folder, timeout, 0
        self._client = SimpleNamespace(_sock=self)
        time.sleep(min(setting("START_SECONDS"), timeout))
        if setting("START_SECONDS") > timeout:
            raise ConnectionError("Failed to connect to the SC2 websocket")
        self.process = subprocess.Popen(["sleep", "600"])

    def settimeout(self, seconds):
        self.timeout = seconds

    def gettimeout(self):
        return self.timeout

    def step(self, count):
        if self.process.poll() is not None or self.loop >= MAX_LOOPS:
            raise ConnectionError
        if count > 2:
            note(f"loops {count}")
        self.loop += count

    def observe(self):
        return SimpleNamespace(observation=SimpleNamespace(game_loop=self.loop))

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
