"""The power that a UAV draws, in watts."""

from typing import TypeVar

from torch import Tensor

from vecmarl.envs.urban.vectors import dot

__all__ = ["computing_power", "propulsion_power"]

BLADE_POWER = 79.86
INDUCED_POWER = 88.63
TIP_SPEED = 120.0
HOVER_DOWNWASH = 4.03
# Half of drag ratio x air density x rotor solidity x disc area.
DRAG = 0.5 * 0.6 * 1.225 * 0.05 * 0.503
WEIGHT = 2.0 * 9.81
KILOWATT = 1000.0  # what costs a task's `w_energy` a step
Power = TypeVar("Power", Tensor, float)


def propulsion_power(velocity: Tensor) -> Tensor:
    """A 2 kg rotary-wing UAV at `[..., 3]` m/s, after Zeng et al. Descent gives nothing back."""
    squared = dot(velocity[..., :2], velocity[..., :2])
    ratio = squared / (2 * HOVER_DOWNWASH**2)
    blade = BLADE_POWER * (1 + squared * (3 / TIP_SPEED**2))
    # sqrt(1 + r²) - r, in the form that keeps its digits at speed.
    induced = INDUCED_POWER / ((1 + ratio * ratio).sqrt() + ratio).sqrt()
    climb = WEIGHT * velocity[..., 2].clamp(min=0)
    return blade + induced + DRAG * squared * squared.sqrt() + climb


def computing_power(
    utilization: Power, core_frequency: float, cores: int, capacitance: float = 1e-28
) -> Power:
    """A busy core draws `capacitance` times the cube of its frequency in Hz."""
    return utilization * (capacitance * core_frequency**3 * cores)
