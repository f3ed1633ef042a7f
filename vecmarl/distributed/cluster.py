"""The connection to Ray: the user's, or one of ours that lives as long as it is needed."""

import logging
import os
import threading

import ray

from vecmarl.distributed import loopback

_lock = threading.Lock()
_users = 0
# The cluster that we connected to: as it was asked for, and as it calls itself.
_addresses: set[str] = set()


def join(address: str | None) -> bool:
    """Whether the connection is ours, in which case `leave` must follow."""
    global _users, _addresses
    if not isinstance(address, (str, type(None))):
        raise TypeError(f"address must be a string, got {address!r:.80}")
    with _lock:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            if address == "local":
                loopback.start()
            else:
                ray.init(address, logging_level=logging.WARNING)
            _addresses = {address, _connected_to()}
        is_ours = _is_ours()
        if address and not (is_ours and address in _addresses):
            raise ValueError(
                f"Ray is connected already, to {_connected_to()}, and a process can use only one "
                f"cluster. Leave address out to use that one. To use {address!r}, first "
                + ("close every other Sharded" if is_ours else "call ray.shutdown()")
            )
        _users += is_ours
        return is_ours


def leave() -> None:
    global _users, _addresses
    with _lock:
        _users -= 1
        if _users == 0:
            is_ours, _addresses = _is_ours(), set()
            if is_ours:
                ray.shutdown()


def _is_ours() -> bool:
    """The user may have shut our connection down, and made another."""
    return bool(_addresses) and ray.is_initialized() and _connected_to() in _addresses


def _connected_to() -> str:
    return ray.get_runtime_context().gcs_address
