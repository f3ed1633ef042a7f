"""UAVs over a city, with exact geometry. The models and tasks follow UrbanMARL's."""

from vecmarl.core.lazy import on_first_use
from vecmarl.envs.urban import computing, energy, mobility, policies, radio, rules, tasks
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.env import UrbanUAV
from vecmarl.envs.urban.task import Task
from vecmarl.envs.urban.tasks import register_scenario, scenario_names

__all__ = [
    "City",
    "Scenario",
    "Task",
    "UrbanUAV",
    "World",
    "computing",
    "energy",
    "mobility",
    "plots",
    "policies",
    "radio",
    "register_scenario",
    "rules",
    "scenario_names",
    "tasks",
]

# Matplotlib is slow to import, and a compiled run needs nothing of `tensor`.
__getattr__ = on_first_use(__name__, "plots", Scenario="tensor.scenario", World="tensor.scenario")
