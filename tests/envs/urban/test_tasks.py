"""A user's own `Task`."""

import ast
import copy
import pickle
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch

import vecmarl
from tests.envs.urban.support import FIELD, TOWER, hover, make, placed
from tests.envs.urban.survey import Survey
from tests.helpers import ROOT, assert_close, assert_same, play
from tests.release import cases, record
from vecmarl import Metric, Option, Scratch
from vecmarl.envs.urban import Task, radio, tasks
from vecmarl.envs.urban.rules import flight, sight, streets
from vecmarl.envs.urban.rules import radio as link


@dataclass(frozen=True)
class Beacon(Task):
    """Uses every rule of a task, and every public helper that ours do not."""

    watts: float = vecmarl.setting(100.0, 0)

    n_shares = 1

    @property
    def half(self):
        return self.watts / 2

    def fields(self, config):
        return {
            "place": Metric(2),
            "snr": Metric(config.n_uavs, float, per_agent=True),
            "pace": Option(1.0, 0, 5),
            "features": Scratch((config.n_uavs, 2)),
            "global_features": Scratch(1),
        }

    @staticmethod
    def reset(config, row, random):
        row.place[0], row.place[1] = streets.random_point(config, row, random)
        row.users[1] = 1e6

    @staticmethod
    def move_users(config, row, random):
        row.users[1, 0] -= row.pace
        row.users[1, 1] += 1000

    @staticmethod
    def step(config, row, random):
        for uav in range(config.n_uavs):
            here, there = row.position[uav], row.users[0]
            is_seen = sight.is_clear(config, row, here, (there[0], there[1], there[2]))
            row.snr[uav] = link.snr_per_watt(3.5, 1e7, 7.0) / link.loss(here, there, is_seen)
            flight.drain(config, row, uav, config.half * row.action[uav, 3])
            row.reward[uav] = is_seen
        row.absorbing = row.users[1, 0] <= 117

    @staticmethod
    def observe(config, row, random):
        row.features[0, 0], row.global_features[0] = 5, -5


def test_the_manuals_survey_plays_as_its_tensor_form_does():
    page, ours = ROOT / "docs" / "urban-tasks.md", ROOT / "tests" / "envs" / "urban" / "survey.py"
    assert ours.read_text().partition("@dataclass")[2] in page.read_text()
    runs = [
        play(make(6, scenario=kind, n_users=4, w_collision=2), 12)
        for kind in (Survey, cases.Survey)
    ]
    assert_close(*runs)
    assert any((step[2] & ~step[3]["collided"].any(1)).any() for step in runs[0] if len(step) == 4)


def test_a_snapshot_of_a_scenario_opens_in_the_task_that_it_was_rewritten_as():
    stored = torch.load(record.DATA / "snapshots_v1.pt", weights_only=True)["survey"]
    options = {**cases.CASES["survey"].options, "scenario": Survey}
    info = vecmarl.make("urban_uav", 3, **options).reset_all(state=stored)[1]
    assert torch.equal(info["found"], stored["state.found"])


@pytest.mark.parametrize("engine", ["fused", "python"])
def test_its_rules_options_and_features_take_effect(engine):
    uavs, users = [[-30, 0, 20], [60, 0, 20]], [[30, 0, 1.5], [50, 50, 1.5]]
    env = placed(uavs, users, scenario=Beacon, watts=126.04, engine=engine)
    _, first = env.reset_all(options={"pace": 2})
    assert first["user_position"][0, 1].tolist() == [120, 90, 120]
    assert first["place"].abs().max() > 10
    action = torch.tensor([0, 0, 0, 0.5]).expand(1, 2, 4)
    obs, reward, absorbing, info = env.step_all(None, action)
    assert reward.tolist() == [[0, 1]] == info["los"][..., 0].tolist()
    assert info["user_position"][0, 1].tolist() == [118, 90, 120]
    assert torch.allclose(info["battery"], torch.tensor(59_800.0))
    rate = radio.link_rate(
        info["position"], info["user_position"][:, :1], info["los"][..., 0], 1.0, frequency_ghz=3.5
    )
    assert torch.allclose(
        1e7 * info["snr"].log1p() / torch.tensor(2.0).log(), rate.double(), rtol=1e-4
    )
    assert obs["self"][0, :, -2:].tolist() == [[1, 0], [0, 0]] and info["global_state"][0, -1] == -1
    assert not absorbing and env.step_all(None, action)[2]


def test_it_keeps_the_six_rules_and_can_be_copied():
    world = {"scenario": Beacon(5), "city": TOWER, "n_users": 2}
    vecmarl.check_env(lambda n_envs, seed: make(n_envs, seed, **world))
    env = make(2, **world)
    runs = [play(each, 2) for each in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env)]
    assert_same(runs[:2], runs[1:])


def test_a_subclass_of_ours_may_build_on_its_rules():
    class Unpaid(tasks.Coverage):
        @staticmethod
        def step(config, row, random):
            tasks.Coverage.step(config, row, random)
            row.reward[:] = 0

    paid, unpaid = (play(make(2, scenario=s, engine="python"), 1)[1] for s in ("coverage", Unpaid))
    assert paid[1].all() and not unpaid[1].any()
    assert_same(paid[3], unpaid[3])
    with pytest.raises(ValueError, match="no tensor code"):
        make(scenario=Unpaid, engine="torch")


def test_a_wrong_index_in_a_task_is_an_error_with_its_line():
    class Careless(Task):
        @staticmethod
        def step(config, row, random):
            row.reward[config.n_uavs] = 1

    env = make(scenario=Careless, city=FIELD)
    env.reset_all()
    with pytest.raises(IndexError, match=r"row.reward\[config.n_uavs\] = 1"):
        hover(env)


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ({"step": lambda self, world, random: None}, TypeError, "must be a @staticmethod"),
        ({"is_over": lambda self, world: None}, TypeError, "is_over belongs to a Scenario"),
        ({"step": classmethod(lambda *_: None)}, TypeError, "must be a @staticmethod"),
        ({"move_user": lambda *_: None}, TypeError, "did you mean move_users"),
        ({"__annotations__": {"w": float}, "w": 1.0}, TypeError, "needs @dataclass"),
        ({"w_separation": 9.0}, TypeError, "w_separation would keep its old default"),
        ({"step": lambda config, row, random: row.features}, TypeError, "only observe can write"),
        ({"observe": lambda config, row, random: row.action}, TypeError, "observe has no action"),
        ({"start_heights": (20, 50)}, ValueError, "shares of the ceiling"),
        ({"seed": 1}, ValueError, "config.seed"),
        ({"step": Task.step}, TypeError, "must define step"),
        ({"dt": 2.0}, ValueError, "would hide the simulation's config.dt"),
        ({"fields": lambda *_: {"battery": Metric()}}, ValueError, "has a field 'battery'"),
        ({"fields": lambda *_: {"features": Scratch(2)}}, ValueError, "a row for each UAV"),
        ({"fields": lambda *_: {"global_features": Metric(2)}}, ValueError, r"Scratch\(G\)"),
    ],
)
def test_a_faulty_task_is_refused_by_name(members, error, message):
    with pytest.raises(error, match=message):
        make(scenario=type("Faulty", (tasks.Coverage,), members))


def flat_end(config, row, random):
    sight.is_clear(config, row, row.position[0], row.position[0, :2])


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [(flat_end, ValueError, "two points"), (lambda *_: 1.0, TypeError, "returns nothing")],
)
def test_a_step_that_would_go_wrong_in_silence_raises(step, error, message):
    env = make(scenario=type("Faulty", (Task,), {"step": step}), engine="python")
    env.reset_all()
    with pytest.raises(error, match=message):
        hover(env)


@dataclass(frozen=True)
class Hidden(tasks.Navigation):
    odds: float = vecmarl.setting(0.5, 0, 1)
    colour: int = vecmarl.setting(0, cosmetic=True)

    n_shares = 2

    def __post_init__(self):
        pass

    def fields(self, config):
        return {"secret": Metric()}

    def baselines(self):
        return {"mine": print}

    @staticmethod
    def redraw(config, row, random):
        row.secret = random.uniform()


def test_its_options_snapshots_and_baselines_work_as_a_simulators_do():
    with pytest.raises(ValueError, match="odds must be in 0..1"):
        make(scenario=Hidden, odds=2)
    env, other = (make(2, scenario=Hidden, engine="python", colour=c) for c in (0, 1))
    obs, info = other.reset_all(state=env.snapshot(), seeds=[1, 2])
    assert len({0, *info["secret"].tolist()}) == 3
    assert list(other.baselines()) == ["hover", "climb", "scripted", "mine"]
    assert other.baselines()["climb"](obs, info)[0, 0].tolist() == [0, 0, 12, 1, 1]
    assert "scripted" not in make(scenario=Survey).baselines()


def test_a_scenario_runs_on_the_torch_engine_alone():
    assert "engine='torch'" in repr(make(scenario=cases.Survey))
    with pytest.raises(ValueError, match="a Scenario is tensor code"):
        make(scenario=cases.Survey, engine="fused")


def test_a_compiled_run_imports_no_tensor_code():
    code = """
import sys, vecmarl
from vecmarl.envs.urban import City
city = City.from_boxes([[0, 0, 9, 9, 9]], (99, 99, 99))
for name, options in ("rideshare", {}), ("coverage", {"city": city, "uav_positions": [[20, 0, 9]]}):
    env = vecmarl.make(name, **options)
    env.reset_all(state=env.snapshot()), env.reset_all(), env.render_all(record=True)
    vecmarl.evaluate(env, env.baselines()["scripted"], [0])
print([name for name in sys.modules if name.startswith("vecmarl.envs")])
"""
    loaded = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert "vecmarl.envs.urban.rules.turn" in loaded
    assert [name for name in loaded if ".tensor" in name] == []
