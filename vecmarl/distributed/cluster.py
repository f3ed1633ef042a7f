"""The connection to Ray: the user's, or a local instance that lives as long as it is needed."""

import logging
import os
import threading
from unittest import mock

import ray

_lock = threading.Lock()
_users = 0


def join(address: str | None) -> bool:
    """Whether the connection is ours, in which case `leave` must follow."""
    global _users
    with _lock:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS")
            if address in (None, "local"):
                _start_on_loopback()
            else:
                ray.init(address, logging_level=logging.WARNING)
        elif address is not None and _users == 0:
            raise ValueError("Ray is connected already: leave address out to use that cluster")
        elif _users == 0:
            return False
        _users += 1
        return True


def leave() -> None:
    global _users
    with _lock:
        _users -= 1
        if _users == 0:
            ray.shutdown()


def _start_on_loopback() -> None:
    from ray._private import node, ray_constants

    # Ray has no option for either of these. Without the first it swaps 127.0.0.1 for the machine's
    # address and listens on every interface. Its API server, which it starts even with no dashboard
    # and no usage reports, queries the clouds' metadata services.
    settings = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.WARNING,
            _node_ip_address="127.0.0.1",
        )
