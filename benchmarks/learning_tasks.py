"""The rows of `learning.py`'s table: each task, how it is trained, and what was published."""

from typing import Any, NamedTuple


class Published(NamedTuple):
    score: float
    steps: float
    source: str


class Recipe(NamedTuple):
    """`learner` is a script in `examples/`."""

    learner: str
    flags: str = ""
    n_seeds: int = 1
    published: Published | None = None


class Task(NamedTuple):
    """`measure` is the share "won", the agents' returns "summed", or their "mean"."""

    name: str
    options: dict[str, Any]
    measure: str
    recipes: list[Recipe]
    is_scored_in_the_original: bool = False


class Score(NamedTuple):
    """A mean, and half the width of its 95% interval."""

    mean: float
    margin: float


# The mean of three seeds' tests over the last 500,000 steps, in StarCraft II, from
# smacv2/examples/results in github.com/oxwhirl/smacv2.
SMACV2 = "Ellis et al. (2023)"
# Table 3, with shared parameters, as others quote it. It gives each algorithm's best evaluation.
PAPOUDAKIS = "Papoudakis et al. (2021)"
FORAGING_MAPPO = "--steps 2e6 --width 32 --n-steps 16 --lr 1e-2 --gamma 0.95 --evaluations 50"
# Its rewards are small and rare.
FORAGING_QMIX = "--steps 3e6 --sample --reward-scale 10 --favour 3 --anneal 0.17 --updates 16"
FORAGING_QMIX += " --gamma 0.9 --lam 0.5 --tau 0.5 --lr 6e-3"


def battle(map_name: str, mappo: float, qmix: float | None = None) -> Task:
    """With the published scores. A task that QMIX learns has three seeds."""
    recipes = [Recipe("mappo", "--steps 1e7", 3 if qmix else 1, Published(mappo, 1e7, SMACV2))]
    if qmix:
        recipes.append(Recipe("qmix", "--steps 4e6", 3, Published(qmix, 1e7, SMACV2)))
    return Task("battle", {"map_name": map_name}, "won", recipes)


def foraging(task: str, flags: str, mappo: float, qmix: float | None = None) -> Task:
    published = Published(mappo, 2e7, PAPOUDAKIS)
    recipes = [Recipe("mappo", f"{flags} --sample", 3 if qmix else 1, published)]
    if qmix:
        recipes.append(Recipe("qmix", FORAGING_QMIX, 3, Published(qmix, 2e6, PAPOUDAKIS)))
    return Task("lbf", {"task": task, "v1_food": True}, "summed", recipes, bool(qmix))


def standard(name: str, task: str, measure: str, flags: str, in_the_original: bool = True) -> Task:
    return Task(name, {"task": task}, measure, [Recipe("mappo", flags)], in_the_original)


def label_of(task: Task) -> str:
    return next(iter(task.options.values()), task.name)


def score_of(task: Task, summary: dict[str, float], n_agents: int) -> Score:
    """Over the episodes of an `Episodes.summary()`."""
    name = "battle_won" if task.measure == "won" else "return"
    factor = n_agents if task.measure == "summed" else 1
    return Score(factor * summary[name], factor * 1.96 * summary[f"{name}_stderr"])


PAPERS = [
    battle("protoss_5_vs_5", mappo=0.58, qmix=0.70),
    battle("terran_5_vs_5", mappo=0.51),
    battle("zerg_5_vs_5", mappo=0.45),
    foraging("Foraging-8x8-2p-2f-coop-v3", FORAGING_MAPPO, mappo=1.0, qmix=0.96),
    foraging("Foraging-10x10-3p-3f-v3", "--steps 8e6", mappo=0.99),
    foraging("Foraging-2s-10x10-3p-3f-v3", "--steps 4e6", mappo=0.72),
    standard("mpe", "simple_spread", "mean", "--steps 5e6 --gamma 0.9 --lr 4e-3"),
    standard("mpe", "simple_speaker_listener", "mean", "", in_the_original=False),
    standard("rware", "rware-tiny-4ag-v2", "summed", "--steps 4e6 --sample"),
    standard("overcooked", "cramped_room", "mean", "--sample --bonus shaped_r_by_agent"),
]
_OWN_NAMES = ["rideshare", "hotspot_coverage", "hotspot_offloading", "uav_navigation", "coverage"]
_OWN_NAMES += ["uav_mobile_ue", "uav_lidar_navigation"]
_OWN_NAMES += ["uavmec_offloading", "uavmec_advanced_physics"]
OWN = [Task(name, {}, "mean", [Recipe("mappo", "--gamma 0.95")]) for name in _OWN_NAMES]
TASKS = {label_of(task): task for task in (*PAPERS, *OWN)}
