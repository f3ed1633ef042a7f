"""A local Ray that listens on loopback only, and asks no cloud's metadata service anything.

Ray's public settings cannot give that. It reads the variable that keeps it on loopback only when
it is imported. And its API server, which it starts even with no dashboard and no usage reports,
queries those services. So two of its internals are replaced, in the releases known to have them.
"""

import logging
import os
import re
from contextlib import ExitStack

import ray

# The `ray` extra in pyproject.toml has the same range.
OLDEST, NEWEST = (2, 30), (2, 61)
_VARIABLES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def start() -> None:
    release = tuple(map(int, re.findall(r"\d+", ray.__version__)[:2]))
    if not OLDEST <= release <= NEWEST:
        raise _refusal("it is outside that range")
    with ExitStack() as stack:
        try:
            from ray._private import node, ray_constants

            for owner, name, value in (
                (ray_constants, "ENABLE_RAY_CLUSTER", False),
                (node.Node, "start_api_server", lambda *_, **__: None),
            ):
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        except (ImportError, AttributeError) as error:
            raise _refusal(f"its internals differ: {error}") from error
        stack.callback(os.environ.update, {n: os.environ[n] for n in _VARIABLES if n in os.environ})
        for name in _VARIABLES:
            stack.callback(os.environ.pop, name, None)
        os.environ.update(_VARIABLES)  # for the processes that Ray starts
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Ray asks the metadata service about any that it finds
            logging_level=logging.WARNING,
            _node_ip_address="127.0.0.1",
        )


def _refusal(reason: str) -> RuntimeError:
    return RuntimeError(
        "a local Ray can be kept on loopback and away from cloud metadata services with Ray "
        f"{OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}. Ray {ray.__version__} is installed, "
        f"and {reason}. Run pip install 'vecmarl[ray]', or call ray.init yourself first, or pass "
        "the address of a cluster"
    )
