"""The parts of Unity's client that the other modules use, and what its install means for them."""

# ruff: noqa: F401
import io
import warnings

try:
    import grpc
    import mlagents_envs
    from google.protobuf.internal import api_implementation
    from mlagents_envs import rpc_communicator, rpc_utils
    from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps, TerminalSteps
    from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.exception import UnityEnvironmentException, UnityTimeOutException
    from mlagents_envs.registry import UnityEnvRegistry, binary_utils, default_registry
    from mlagents_envs.side_channel import IncomingMessage, SideChannel
    from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
    from mlagents_envs.side_channel.environment_parameters_channel import (
        EnvironmentParametersChannel,
    )
    from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel
except (ImportError, TypeError) as error:  # a new protobuf refuses the client with a TypeError
    raise ImportError(
        f"mlagents-envs could not be imported ({error}). Install it with: pip install "
        "'vecmarl[unity]' (in a clone: pip install '.[unity]'), or pass python= an interpreter "
        "that has it, as docs/games.md shows"
    ) from error

Reports = dict[str, tuple[DecisionSteps, TerminalSteps]]  # by behaviour
# How this client lays out the images that it decodes.
CHANNELS_LAST = mlagents_envs.__version__.startswith("0.")


class _Pictures(io.BytesIO):
    """PNGs in a row, read from `offset` on. Pillow 13 asks more of a file than the client's has."""

    offset = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(offset + self.offset * (whence == io.SEEK_SET), whence) - self.offset

    def tell(self) -> int:
        return super().tell() - self.offset

    def original_tell(self) -> int:
        return super().tell()


rpc_utils.OffsetBytesIO = _Pictures


def warn_if_slow() -> None:
    if api_implementation.Type() == "python":
        warnings.warn(
            "protobuf runs as pure Python here, so Unity's reports are read many times slower. "
            "Use Python 3.10, or on 3.11 conda-forge's 'protobuf<3.21', as docs/games.md shows, "
            "and leave PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION unset",
            stacklevel=1,
        )
