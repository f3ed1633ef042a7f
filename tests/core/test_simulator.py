"""What a simulator's author meets: mistakes, edits, versions and the declaration."""

import inspect
import os
import subprocess
import sys
from dataclasses import dataclass
from typing import Optional

import numpy as np
import predator_prey
import pytest
import torch

import vecmarl
from tests.helpers import ROOT, assert_same, play
from vecmarl import Action, Metric, Observation, Scratch, State
from vecmarl.core import memory

PAY = 1.0


@dataclass
class Config:
    stride: int = vecmarl.setting(1, 0, 9)


def reset(config, row, random):
    row.total = random.integers(0, 3)


def step(config, row, random):
    row.total += config.stride * (row.move[0] + row.move[1])
    row.reward[0] = PAY


def observe(config, row, random):
    row.seen[:] = row.total


class Tally(vecmarl.Simulator):
    Config = Config
    rules = vecmarl.Rules(reset, step, observe)

    def fields(self, config):
        return {
            "total": State((), int, 0, 1000),
            "move": Action(2, int, 0, 2),
            "seen": Observation((2, 1), np.float32, 0, 1000),
            "pair": Metric(2, np.float32),
            "each": Metric(2, np.float32, per_agent=True),
            "spare": Scratch(3, np.float32),
        }


def stepping(rule, **members):
    return type("Tally", (Tally,), {"rules": vecmarl.Rules(reset, rule, observe), **members})


def adding(**fields):
    return stepping(step, fields=lambda self, config: {**Tally.fields(self, config), **fields})


def misspelt_field(config, row, random):
    row.totl += 1


def misspelt_option(config, row, random):
    row.total += config.strid


def unknown_name(config, row, random):
    row.total += PAYY  # noqa: F821


def wrong_index(config, row, random):
    row.spare[3 * (row.index == 400)] = 1


def division(config, row, random):
    row.total = 4 // (row.index - 400) * 0


def listing(config, row, random):
    row.total = len([agent for agent in range(row.total)])  # noqa: C416


def allocating(config, row, random):
    row.total = np.zeros(3).sum()


def unseeded(config, row, random):
    row.total = np.random.randint(3)


def inverting(config, row, random):
    row.absorbing = ~row.absorbing


def misfitting(config, row, random):
    row.spare[:] = 1, 2


def failure(rule, engine):
    with pytest.raises(Exception) as caught:
        play(stepping(rule)(512, 0, engine=engine), 1)
    return caught


def last_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + len(lines) - 1


@pytest.mark.parametrize("engine", ["fused", "python"])
@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (misspelt_field, "did you mean 'total'"),
        (misspelt_option, "did you mean 'stride'"),
        (unknown_name, "PAYY.* is not defined"),
        (wrong_index, "out of bounds"),
        (division, "by zero"),
    ],
)
def test_a_mistake_comes_with_its_file_and_line_on_threads_too(rule, cause, engine, threads):
    threads(2)
    caught = failure(rule, engine)
    caught.match(cause)
    if engine == "python":
        assert (__file__, last_line(rule)) in [
            (str(e.path), e.lineno + 1) for e in caught.traceback
        ]
    else:
        caught.match(f'test_simulator.py", line {last_line(rule)}\n')


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (listing, "change a list"),
        (allocating, "Scratch"),
        (unseeded, "follow the seed"),
        (inverting, "use `not`"),
        (misfitting, "do not fit"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_line(rule, cause):
    failure(rule, "fused").match(f'{cause}(.|\n)*test_simulator.py", line {last_line(rule)}\n')


def test_a_raise_on_another_thread_reaches_the_caller_and_ends_the_episodes(threads):
    def objecting(config, row, random):
        if row.index == 400 and row.clock == 1:
            raise ValueError("row 400 objects")

    threads(2)
    env = stepping(lambda config, row, random: objecting(config, row, random))(512, 0)
    play(env, 1)
    with pytest.raises(ValueError, match=f"objects\n.*line {last_line(objecting)}\n"):
        env.step_all(None, env.sample_actions())
    assert env.step_all(None, env.sample_actions())[3]["truncated"].all()
    assert not play(env, 1)[1][3]["truncated"].any()


def test_the_python_engine_holds_fields_to_their_bounds_and_can_be_traced():
    def overflowing(config, row, random):
        seen.append(sys._getframe().f_code.co_filename)
        row.total = -1

    seen = []
    with pytest.raises(ValueError, match="left total at -1, outside its bounds"):
        play(stepping(overflowing)(engine="python"), 1)
    assert seen == [__file__]


def test_a_changed_constant_takes_effect_in_the_same_process(monkeypatch):
    assert play(Tally(), 1)[1][1][0, 0] == 1
    monkeypatch.setitem(globals(), "PAY", 7.0)
    assert play(Tally(), 1)[1][1][0, 0] == 7


SCRIPT = """
import numpy as np, vecmarl, prices
def step(config, row, random):
    row.reward[0] = prices.of(row.move[0]) + {bonus}
def rest(config, row, random):
    pass
class Shop(vecmarl.Simulator):
    rules = vecmarl.Rules(rest, step, rest)
    def fields(self, config):
        return dict(move=vecmarl.Action(1, int, 0, 1), seen=vecmarl.Observation((1, 1)))
env = Shop()
env.reset_all()
print(env.step_all(None, [[1]])[1].item())
"""


def test_edits_to_a_rule_or_to_another_module_outlive_no_cache(tmp_path):
    def run(bonus, price, **variables):
        (tmp_path / "shop.py").write_text(SCRIPT.format(bonus=bonus))
        (tmp_path / "prices.py").write_text(f"ALL = 0, {price}\ndef of(item): return ALL[item]")
        variables.update(os.environ, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        command = [sys.executable, "-B", "shop.py"]
        return float(subprocess.check_output(command, cwd=tmp_path, env=variables))

    assert [run(0, 1), run(0, 2), run(5, 2)] == [1, 2, 7]
    assert len([*tmp_path.rglob("*.nbc")]) >= 3


@pytest.mark.parametrize("name", ["rideshare", "urban_uav"])
def test_numbas_own_switch_runs_the_rules_uncompiled(name, monkeypatch):
    expected = play(vecmarl.make(name, 1, 0, engine="python"), 2)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setattr("vecmarl.core.kernels.cpu.Launcher", None)
    assert_same(play(vecmarl.make(name, 1, 0), 2), expected)


def snapshot_of(env):
    play(env, 3)
    return env.snapshot()


def test_a_new_option_refuses_no_snapshot_while_it_has_its_default():
    @dataclass
    class Grown(Config):
        wind: float = 0.5

    saved, grown = snapshot_of(Tally(2, 0)), stepping(step, Config=Grown)
    assert_same(grown(2).reset_all(state=saved), Tally(2).reset_all(state=saved))
    with pytest.raises(ValueError, match="same 'wind'"):
        grown(2, wind=0.1).reset_all(state=saved)


def test_a_changed_default_is_noticed():
    @dataclass
    class Changed:
        stride: int = 2

    saved, changed = snapshot_of(Tally(2, 0)), stepping(step, Config=Changed)
    with pytest.raises(ValueError, match="same 'stride'"):
        changed(2).reset_all(state=saved)
    changed(2, stride=1).reset_all(state=saved)


def test_snapshots_migrate_version_by_version_and_never_back():
    def migrate(self, version, state):
        return {**state, "total": state["total"] * 2 + version}

    saved, third = snapshot_of(Tally(2, 0)), stepping(step, version=3, migrate=migrate)(2)
    obs, _ = third.reset_all(state=saved)
    assert obs[:, 0, 0].tolist() == (saved["state.total"] * 4 + 4).tolist()
    with pytest.raises(ValueError, match="version 3"):
        Tally(2).reset_all(state=third.snapshot())
    with pytest.raises(ValueError, match="no migration from version 1"):
        stepping(step, version=2)(2).reset_all(state=saved)


def test_a_metric_is_by_agent_as_declared_whatever_its_shape():
    metrics = Tally().info.metrics
    assert metrics["each"].per_agent and not metrics["pair"].per_agent


def test_options_are_checked_and_shown():
    assert repr(Tally(3, stride=2)) == "Tally(n_envs=3, engine='fused', stride=2)"
    with pytest.raises(ValueError, match=r"stride must be in 0\.\.9"):
        Tally(stride=10)
    with pytest.raises(TypeError, match="did you mean 'stride'"):
        Tally(strides=1)
    with pytest.raises(ValueError, match="no tensor code"):
        Tally(engine="torch")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reward": State()}, "'reward' is taken"),
        ({"x": 3}, "must be a State"),
        ({"x": State(2, np.int8, 0, 300)}, "bounds of 'x'"),
        ({"x": Observation(3)}, "place for each agent"),
        ({"x": Action(2, float, 0, 1, mask="legal")}, "continuous"),
    ],
)
def test_a_bad_declaration_is_named(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        adding(**fields)()


def test_random_draws_follow_their_laws():
    def drawing(config, row, random):
        row.pair[0], row.pair[1] = random.uniform(2, 4), random.normal()
        row.total = random.integers(5, 8)

    obs, _, _, info = play(stepping(drawing)(20_000, 0), 1)[1]
    moments = torch.stack(torch.std_mean(info["pair"], 0))
    torch.testing.assert_close(moments, torch.tensor([[3**-0.5, 1], [3, 0]]), atol=0.03, rtol=0)
    assert obs.unique().tolist() == [5, 6, 7]


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_batch_beyond_the_process_limit_meets_our_refusal():
    code = (
        "import resource, psutil, vecmarl; vecmarl.make('rideshare');"
        "limit = psutil.Process().memory_info().vms + 3 * 2**30;"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, -1));"
        "vecmarl.make('rideshare', 400_000)"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ValueError: n_envs=400,000 needs about" in errors


def test_a_containers_limit_is_found_above_the_process_own_group(tmp_path):
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("3000000000\n")
    assert memory._group_limits(tmp_path / "own", tmp_path) == [3_000_000_000]


def test_the_example_stands_on_public_names():
    source = (ROOT / "examples" / "predator_prey.py").read_text()
    assert "from vecmarl." not in source and "._" not in source


def test_cached_rules_load_where_their_module_cannot_be_imported():
    predator_prey.PredatorPrey()
    code = f"import runpy; runpy.run_path({predator_prey.__file__!r})['PredatorPrey']()"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_two_hunters_catch_a_prey_and_both_catches_end_the_episode():
    env = predator_prey.PredatorPrey(1, 0)
    env.reset_all()
    cells = [[0, 0], [0, 2], [9, 9], [15, 15], [0, 1], [9, 10]]
    state = {**env.snapshot(), "state.cell": torch.tensor([cells], dtype=torch.int16)}
    env.reset_all(state=state)
    _, reward, absorbing, info = env.step_all(None, [[0] * 4])
    assert (reward.tolist(), info["caught"].tolist()) == ([[1] * 4], [[True, False]])
    assert not absorbing and info["action_mask"][0, 3].tolist() == [1, 1, 0, 1, 0]
    state["state.cell"][0, 3] = torch.tensor([9, 12])
    env.reset_all(state=state)
    assert env.step_all(None, [[0, 0, 0, 3]])[2]


def small_numbers(config, row, random):
    row.cell[0], row.cell[1] = 0, 3
    row.pair[0] = abs(row.cell[0] - row.cell[1]) + 10 * (
        row.cell[0] + row.cell[0] - row.cell[1] < 0
    )
    row.pair[1] = np.clip(-row.cell[1], -2, 2) + random.integers(1) + random.normal(5, 0)


@pytest.mark.parametrize("engine", ["fused", "python"])
def test_bytes_subtract_as_in_python_and_numpys_habits_work(engine):
    fields = adding(cell=State(2, np.uint8)).fields
    env = stepping(small_numbers, fields=fields)(engine=engine)
    assert play(env, 1)[1][3]["pair"].tolist() == [[13, 3]]


@pytest.mark.parametrize("engine", ["fused", "python"])
@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda config, row, random: (1.0, False), "returns nothing"),
        (lambda config, row, random: random.integers(2, 2) and None, "above low"),
        (lambda config, row, random: random.gauss(), "random has uniform"),
    ],
)
def test_habits_from_elsewhere_are_refused(rule, cause, engine):
    failure(rule, engine).match(cause)


def test_a_whole_default_of_a_real_option_is_the_same_as_giving_it():
    @dataclass
    class Loose(Config):
        speed: float = 1
        limit: Optional[int] = vecmarl.setting(None, 1, 5)  # noqa: UP045

    loose = stepping(step, Config=Loose)
    loose(2, speed=1).reset_all(state=snapshot_of(loose(2)))
    with pytest.raises(ValueError, match="limit must be in"):
        loose(limit=99)


def test_check_env_sees_an_observe_that_moves_the_state():
    def meddling(config, row, random):
        row.each[0] = 1 - row.each[0]

    fields = adding(each=State(2)).fields
    with pytest.raises(AssertionError, match="restoring changed the state"):
        vecmarl.check_env(
            stepping(step, rules=vecmarl.Rules(reset, step, meddling), fields=fields), engines=False
        )
