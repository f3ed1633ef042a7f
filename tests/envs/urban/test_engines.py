import random
from dataclasses import make_dataclass
from pathlib import Path

import pytest
import torch

from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, TASKS, TOWER, hover, make
from tests.helpers import assert_close, play
from tests.simulators import GIVEN
from vecmarl.core.check_shapes import difference
from vecmarl.envs.urban.tasks import Navigation


@pytest.mark.parametrize("seed", range(12))
def test_the_offloading_kernel_agrees_with_the_hook_under_any_options(seed):
    pick = random.Random(seed).choice
    choices = {
        "n_uavs": (1, 2, 7),
        "n_users": (1, 17, 60),
        "dt": (0.25, 2),
        "volume_size": ((200, 150, 100), (3000, 3000, 300)),
        "frequency_ghz": (2.4, 60),
        "g2a_bandwidth": (1e6, 1e8),
        "noise_figure_db": (0, 12),
        "ue_tx_power": (0, 0.1, 2),
        "task_arrival_rate": (0.1, 1, 20),
        "task_data_size_min": (1e4, 2e6),
        "max_latency_deadline": (0.3, 5),
        "uav_cpu_freq": (8e9, 4e10),
        "uav_num_cores": (1, 3, 32),
        "distance_weight": (0.1, 1),
        "extended_mec_obs": (False, True),
        **{f"w_{name}": (-1, 3) for name in ("tasks", "latency", "sojourn", "energy", "collision")},
    }
    options = {name: pick(values) for name, values in choices.items()}
    assert_close(
        *[play(make(6, engine=e, scenario="mec_offloading", **options), 6) for e in ENGINES]
    )


@pytest.mark.parametrize(
    ("world", "entry", "value"),
    [
        ({}, "lattice", 10**6),
        ({}, "lattice", 0),
        ({}, "heights", -1),
        ({}, "position", float("nan")),
        ({}, "users", 1e9),
        ({}, "lidar", -1),
        (GIVEN, "city", 2),
        (GIVEN, "city", -1),
    ],
)
def test_a_damaged_snapshot_is_refused_and_changes_nothing(world, entry, value):
    env = make(2, **world)
    env.reset_all()
    before, damaged = env.snapshot(), env.snapshot()
    damaged[f"state.{entry}"][1] = value
    with pytest.raises(ValueError, match=f"'{entry}' is impossible in row 1"):
        env.reset_all(state=damaged)
    assert not difference(env.snapshot(), before)


@pytest.mark.parametrize(
    "change", [{"city": support.FIELD}, {"dt": 0.5}, {"w_separation": 1}, {"scenario": "default"}]
)
def test_a_snapshot_of_another_configuration_is_refused(change):
    options = {"scenario": "coverage", "city": TOWER}
    with pytest.raises(ValueError, match="another configuration"):
        make(**{**options, **change}).reset_all(state=make(**options).snapshot())


@pytest.mark.parametrize("engine", ENGINES)
def test_snapshots_of_format_version_1_keep_opening(engine):
    stored = torch.load(Path(__file__).with_name("snapshots_v1.pt"), weights_only=True)
    assert {case["options"]["scenario"] for case in stored} == set(TASKS)
    for case in stored:
        env = make(seed=99, engine=engine, **case["options"])
        env.reset_all(state=case["snapshot"])
        assert_close(hover(env)[:2], case["after_hovering"])


def test_a_scenarios_new_option_refuses_nothing_wherever_it_stands():
    def task(*options):
        return make_dataclass(
            "Task", [(n, float, 1.0) for n in options], bases=(Navigation,), frozen=True
        )

    saved = make(scenario=task("a", "c")).snapshot()
    make(scenario=task("a", "b", "c")).reset_all(state=saved)
    with pytest.raises(ValueError, match="another configuration"):
        make(scenario=task("a", "b", "c"), b=2.0).reset_all(state=saved)
