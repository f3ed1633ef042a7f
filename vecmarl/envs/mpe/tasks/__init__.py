"""One file for each task.

Each has its `OPTIONS` with their defaults, its `world`, the rules `reset`, `step` and `observe`,
and a `script`. Its `see` writes one agent's view, and returns what is left of it.
"""

from types import ModuleType

from vecmarl.envs.mpe.tasks import (
    adversary,
    crypto,
    push,
    reference,
    simple,
    speaker_listener,
    spread,
    tag,
    world_comm,
)

TASKS: dict[str, ModuleType] = {
    "simple": simple,
    "simple_adversary": adversary,
    "simple_crypto": crypto,
    "simple_push": push,
    "simple_reference": reference,
    "simple_speaker_listener": speaker_listener,
    "simple_spread": spread,
    "simple_tag": tag,
    "simple_world_comm": world_comm,
}
