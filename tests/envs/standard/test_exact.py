"""Each standard task gives what a pool of its original gives. `trial.py` does this at length."""

import contextlib
from collections import Counter

import gymnasium
import pytest

import vecmarl
from tests.envs.standard.cases import CASES, label
from tests.envs.standard.originals import ORIGINALS
from tests.envs.standard.trial import Pair
from vecmarl.envs.lbf.config import ForagingConfig
from vecmarl.envs.rware.config import WarehouseConfig

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")
ALL = [(family, options) for family, cases in CASES.items() for options in cases]
# What some family never has, or only the long trial is sure to reach.
RARE = {"differs in the last digits", "absorbed", "truncated", "a prey far outside"}


def same_description(pair):
    ours, theirs = pair.env.info, pair.pool.info
    for name in ("agents", "groups", "observation_space", "action_space", "state_space"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert list(ours.groups) == list(theirs.groups)


@pytest.mark.parametrize("options", CASES["mpe"], ids=label)
def test_each_option_of_the_particles_is_the_originals(options):
    """Uncompiled, as each task would take seconds to compile."""
    pair = Pair("mpe", {**options, "max_cycles": 3}, n_envs=2, engine="python")
    same_description(pair)
    assert pair.play(4)["steps"] == 8


@pytest.mark.parametrize(
    ("family", "options", "n_steps", "reached"),
    [
        ("mpe", {"task": "simple_tag"}, 30, ["a catch", "top speed", "truncated"]),
        (
            "lbf",
            CASES["lbf"][4],
            60,
            ["a penalty", "lifted together", "two on one cell", "absorbed"],
        ),
        ("rware", CASES["rware"][5], 100, ["a delivery", "a tie of queues", "a shelf put down"]),
        ("overcooked", CASES["overcooked"][5], 150, ["an order served", "a useful dish"]),
    ],
)
def test_compiled_play_is_the_originals(family, options, n_steps, reached):
    pair = Pair(family, options)
    same_description(pair)
    events = pair.play(n_steps)
    assert all(events[name] for name in reached), events


@pytest.mark.slow
@pytest.mark.parametrize("family", CASES)
def test_every_setting_is_the_originals_and_play_reaches_the_rules(family):
    events = Counter()
    for seed, options in enumerate(CASES[family]):
        pair = Pair(family, options, seed=seed)
        same_description(pair)
        events.update(pair.play({"mpe": 55, "lbf": 110}.get(family, 510)))
    assert [name for name, count in events.items() if not count and name not in RARE] == []


def test_the_comparison_notices_a_difference():
    pair = Pair("lbf", CASES["lbf"][0])
    pair.env = vecmarl.make("lbf", 4, 0, normalize_reward=False)
    with pytest.raises(AssertionError, match="differs"):
        pair.play(50)


def registered(register, prefix, monkeypatch, every):
    """Some of the ids that the package has or that `register` adds, with their keywords."""
    found, numbers = {}, iter(range(300_000))  # there would be millions

    def note(id, kwargs, **_):
        if next(numbers) % every == 0:
            found[id] = kwargs

    monkeypatch.setitem(register.__globals__, "register", note)
    with contextlib.suppress(StopIteration):
        register()
    usual = [spec for name, spec in gymnasium.registry.items() if name.startswith(prefix)]
    return found | {spec.id: spec.kwargs for spec in usual[::7]}


def test_ids_of_foraging_set_what_the_originals_do(monkeypatch):
    import lbforaging

    ids = registered(lbforaging.register_grid_envs, "Foraging", monkeypatch, 37)
    assert len(ids) > 500
    for task, keywords in ids.items():
        assert keywords.items() <= vars(ForagingConfig(task)).items(), task


def test_ids_of_the_warehouse_set_what_the_originals_do(monkeypatch):
    import rware

    ids = registered(rware.image_registration, "rware", monkeypatch, 3)
    ids |= registered(rware.full_registration, "rware", monkeypatch, 197)
    assert len(ids) > 1000 and any("req-twostage" in task for task in ids)
    for task, keywords in ids.items():
        try:
            ours = vars(WarehouseConfig(task))
        except ValueError as error:
            theirs = rware.warehouse.Warehouse(**keywords)
            assert (theirs.highways == 0).sum() <= theirs.request_queue_size, (task, error)
        else:
            plain = {k: v.name.lower() if hasattr(v, "name") else v for k, v in keywords.items()}
            assert plain == {name: ours[name] for name in plain}, task


@pytest.mark.parametrize("task", ["simple_spread", "simple_world_comm"])
def test_a_script_plays_the_original_too(task):
    with vecmarl.Pool(lambda: ORIGINALS["mpe"].make(task), 4, n_workers=0, seed=0) as pool:
        script = vecmarl.make("mpe", task=task, engine="python").baselines()["scripted"]
        scripted, random = (vecmarl.evaluate(pool, p, range(4)).returns for p in (script, None))
    assert scripted[:, 0].mean() > random[:, 0].mean() + 3
