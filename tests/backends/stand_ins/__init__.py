"""Games that stand in for Unity and StarCraft II, and speak their protocols to the real clients."""

import shlex
from pathlib import Path

HERE = Path(__file__).parent


def install(script, python, path):
    """Writes an executable at `path` that runs one of these scripts under `python`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join([python, str(HERE / script)])} "$@"\n')
    path.chmod(0o755)
    return path
