"""One Unity player and its side channels, reached over loopback on a port of its own."""

import atexit
import fcntl
import os
import pkgutil
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from vecmarl.core.errors import check_choice

try:
    import grpc
    import mlagents_envs
    from mlagents_envs import rpc_communicator
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.registry import UnityEnvRegistry, default_registry
    from mlagents_envs.side_channel import (
        engine_configuration_channel,
        environment_parameters_channel,
        stats_side_channel,
    )
except (ImportError, TypeError) as error:  # a new protobuf refuses the client with a TypeError
    raise ImportError(
        f"mlagents-envs could not be imported ({error}). Install it with: pip install "
        "'vecmarl[unity]' (in a clone: pip install '.[unity]'), or pass python= an interpreter "
        "that has it, as docs/unity.md shows"
    ) from error

CHANNELS_LAST = mlagents_envs.__version__.startswith("0.")
_QUIT_SECONDS = 5
_KEPT_STATS = 10_000


@dataclass
class Launch:
    """The options of `make("unity")` that say what to start."""

    file_name: str | None
    registered_name: str | None
    manifest: str | None
    editor_port: int
    no_graphics: bool
    additional_args: Sequence[str]
    time_scale: float | None
    parameters: Mapping[str, float]
    side_channels: Sequence[str]

    @property
    def is_editor(self) -> bool:
        return self.file_name is None and self.registered_name is None


class _Loopback(rpc_communicator.RpcCommunicator):
    """The client's own server listens on every interface, and shares its port with any other."""

    port: int

    def create_server(self) -> None:
        self.server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
        self.unity_to_external = rpc_communicator.UnityToExternalServicerImplementation()
        rpc_communicator.add_UnityToExternalProtoServicer_to_server(
            self.unity_to_external, self.server
        )
        # For port 0 the system picks one as it binds, so no two players can be given the same.
        self.port = self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        self.server.start()
        self.is_open = True

    def poll_for_timeout(self, poll_callback: Callable[[], None] | None = None) -> None:
        """Notices a dead player at once, and leaves a silent one to the pool's timeout."""
        while not self.unity_to_external.parent_conn.poll(0.1):
            if poll_callback is not None:
                poll_callback()


class Player:
    def __init__(self, launch: Launch, seed: int) -> None:
        engine = engine_configuration_channel.EngineConfigurationChannel()
        if launch.time_scale is not None:
            engine.set_configuration_parameters(time_scale=launch.time_scale)
        self._parameters = environment_parameters_channel.EnvironmentParametersChannel()
        self.set_parameters(launch.parameters)
        self._stats_channel = stats_side_channel.StatsSideChannel()
        self._stats: dict[str, deque[float]] = {}
        self.own_channels = [pkgutil.resolve_name(name)() for name in launch.side_channels]
        make = _maker(launch)
        server = _Loopback(base_port=launch.editor_port if launch.is_editor else 0)
        # On the class, since a registry entry builds the client itself.
        UnityEnvironment._get_communicator = staticmethod(lambda *_: server)
        try:
            self.client = make(
                base_port=server.port,
                seed=seed,
                no_graphics=launch.no_graphics,
                timeout_wait=_QUIT_SECONDS,
                additional_args=list(launch.additional_args),
                side_channels=[engine, self._parameters, self._stats_channel, *self.own_channels],
            )
        except BaseException:
            server.close()
            raise

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for name, value in parameters.items():
            self._parameters.set_float_parameter(name, float(value))

    def act(self, behaviour: str, continuous: Any, discrete: Any) -> None:
        self.client.set_actions(behaviour, ActionTuple(continuous, discrete))

    def advance(self, reset: bool = False) -> dict[str, Any]:
        """Each behaviour's `(decision steps, terminal steps)`, after a step or a reset."""
        self.client.reset() if reset else self.client.step()
        for name, entries in self._stats_channel.get_and_reset_stats().items():
            kept = self._stats.setdefault(name, deque(maxlen=_KEPT_STATS))
            kept.extend(value for value, _ in entries)
        return {name: self.client.get_steps(name) for name in self.client.behavior_specs}

    def take_stats(self) -> dict[str, list[float]]:
        stats, self._stats = self._stats, {}
        return {name: list(values) for name, values in stats.items()}

    def close(self) -> None:
        atexit.unregister(self.client._close)
        self.client._close()


def _maker(launch: Launch) -> Callable[..., Any]:
    if launch.registered_name is None:
        return lambda **keywords: UnityEnvironment(file_name=launch.file_name, **keywords)
    registry = default_registry
    if launch.manifest is not None:
        registry = UnityEnvRegistry()
        registry.register_from_yaml(launch.manifest)
    name = launch.registered_name

    def make(**keywords: Any) -> Any:
        # 0.28.0 would let several workers unpack one download over each other.
        lock_path = os.path.join(tempfile.gettempdir(), f"vecmarl-unity-{os.getuid()}.lock")
        with open(lock_path, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return registry[check_choice("registered_name", name, registry)].make(**keywords)

    return make
