"""UAVs over a city, with exact geometry. The models and tasks follow UrbanMARL's."""

from vecmarl.core.lazy import submodules
from vecmarl.envs.urban import computing, energy, mobility, policies, radio
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.env import UrbanUAV
from vecmarl.envs.urban.scenarios import Scenario, register_scenario, scenario_names
from vecmarl.envs.urban.world import World

__all__ = [
    "City",
    "Scenario",
    "UrbanUAV",
    "World",
    "computing",
    "energy",
    "mobility",
    "plots",
    "policies",
    "radio",
    "register_scenario",
    "scenario_names",
]


__getattr__ = submodules(__name__, "plots")  # Matplotlib is slow to import
