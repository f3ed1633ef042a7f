"""A user's own side channels, with the ids of those that vecmarl has too."""

from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel


def engine():
    channel = EngineConfigurationChannel()
    channel.set_configuration_parameters(quality_level=2)
    return channel


def parameters():
    return EnvironmentParametersChannel()


class Stats(StatsSideChannel):
    def ticks(self):
        return [value for value, _ in self.stats["tick"]]
