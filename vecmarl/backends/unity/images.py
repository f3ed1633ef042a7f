"""Turning a player's images into the layout that the client expects.

ML-Agents 2 sends channels last and 3 sends them first, and each client assumes one of the two.
"""

from typing import Any

import numpy as np

from vecmarl.backends.unity.client import CHANNELS_LAST

_PLAIN, _SPATIAL = 1, 2  # DimensionProperty's None and TranslationalEquivariance
_IS_LAST = {(_SPATIAL, _SPATIAL, _PLAIN): True, (_PLAIN, _SPATIAL, _SPATIAL): False}
_AXES = (1, 2, 0) if CHANNELS_LAST else (2, 0, 1)


def align_images(agent_infos: Any, package_version: str) -> None:
    """Changes a report's `agentInfos` in place."""
    for behaviour in agent_infos.values():
        agents = behaviour.value
        for place, sensor in enumerate(agents[0].observations if agents else ()):
            if len(sensor.shape) == 3 and _is_last(sensor, package_version) != CHANNELS_LAST:
                for agent in agents:
                    _turn(agent.observations[place])


def _is_last(sensor: Any, package_version: str) -> bool:
    major = package_version.partition(".")[0]
    by_version = int(major) < 3 if major.isdecimal() else CHANNELS_LAST
    return _IS_LAST.get(tuple(sensor.dimension_properties), by_version)


def _turn(sensor: Any) -> None:
    if not sensor.compression_type:  # a PNG is the same in either layout
        image = np.array(sensor.float_data.data[:]).reshape(sensor.shape[:])
        sensor.float_data.data[:] = image.transpose(_AXES).ravel().tolist()
    for by_axis in (sensor.shape, sensor.dimension_properties):
        if by_axis:
            by_axis[:] = [by_axis[axis] for axis in _AXES]
