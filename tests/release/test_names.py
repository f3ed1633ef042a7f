"""A call that was written for the release binds as it did, and its options mean the same."""

import json
import pkgutil

import pytest
import torch

import vecmarl
from tests.release import record
from tests.release.cases import CASES
from vecmarl.core.settings import COMMON
from vecmarl.wrappers import EpisodeStatistics, Flatten, Recorder

NAMES = json.loads((record.DATA / "names.json").read_text())
OPTIONS = json.loads((record.DATA / "options.json").read_text())
del OPTIONS["rideshare"]["use_pooling_rewards"]
# What has changed on purpose. CHANGELOG.md has each upgrade step.
BROKEN = {
    "vecmarl:MDPInfo": ["(): shared_metrics is gone"],
    "vecmarl.envs.urban:UrbanUAV": [
        f"(): {name} is gone" for name in ("device", "engine", "copy", "validate", "first_env")
    ],
    # `Pool.call` takes `name=` out of its keywords, which a signature cannot show.
    "vecmarl:Pool": ["call: name has become POSITIONAL_ONLY"],
}
SIMULATORS = {
    "rideshare": "vecmarl.envs.rideshare:Rideshare",
    "urban_uav": "vecmarl.envs.urban:UrbanUAV",
}
EXTRAS = {
    "vecmarl.adapters.mushroom": "mushroom_rl",
    "vecmarl.adapters.pettingzoo": "pettingzoo",
    "vecmarl.adapters.torchrl": "torchrl",
    "vecmarl.distributed": "ray",
}


def breaches(old, new, options=()):
    """Why a call of `old` may not bind to `new`. `options` are tested by passing them instead."""
    if old is None or new is None:
        if old != new:
            yield "an attribute and a method have changed places"
        return
    now = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if kind.startswith("VAR_"):
            if not options and kind not in [each[1] for each in new]:
                yield f"*{name} is gone"
        elif name not in now:
            if kind != "KEYWORD_ONLY" or name not in options:
                yield f"{name} is gone"
        elif now[name][1] not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} has become {now[name][1]}"
        elif kind != "KEYWORD_ONLY" and now[name][0] != place:
            yield f"{name} has moved"
        elif default and now[name][2] != default:
            yield f"{name} no longer defaults to {default[0]}"
    required = [name for name, (_, kind, default) in now.items() if not default and kind[0] != "V"]
    yield from (f"{name} is new and required" for name in set(required) - {each[0] for each in old})


@pytest.mark.parametrize("owner", NAMES)
def test_calls_bind_as_they_did(owner):
    if extra := EXTRAS.get(owner.partition(":")[0]):
        pytest.importorskip(extra)
    options = {
        (maker, "()"): [*OPTIONS[name], *COMMON, "scenario"] for name, maker in SIMULATORS.items()
    }
    found = [
        f"{member}: {breach}"
        for member, old in NAMES[owner].items()
        for breach in breaches(
            old, record.parameters(owner, member), options.get((owner, member), ())
        )
    ]
    assert found == BROKEN.get(owner, [])


@pytest.mark.parametrize(
    ("simulator", "scenario"),
    [("rideshare", None), *(("urban_uav", s) for s in OPTIONS["scenarios"])],
)
def test_every_option_is_taken_and_has_its_default(simulator, scenario):
    """A snapshot opens only under the configuration that made it."""
    chosen = {"scenario": scenario} if scenario else {}
    spelled_out = OPTIONS[simulator] | OPTIONS["scenarios"].get(scenario, {}) | chosen
    plain = vecmarl.make(simulator, 2, 0, **chosen)
    expected = plain.reset_all()
    maker = pkgutil.resolve_name(SIMULATORS[simulator])
    for env in (vecmarl.make(simulator, 2, 0, **spelled_out), maker(2, 0, **spelled_out)):
        torch.testing.assert_close(env.reset_all(), expected, rtol=0, atol=0)
        torch.testing.assert_close(env.reset_all(state=plain.snapshot()), expected, rtol=0, atol=0)


def test_attributes_of_instances(tmp_path):
    """Those that the recorded runs do not read."""
    env = CASES["walk"].make(None)
    assert (env.number, env.info.device) == (3, torch.device("cpu"))
    for wrapper in (Flatten(env), EpisodeStatistics(env), Recorder(env, tmp_path / "log.csv")):
        assert wrapper.env is env
    error, option = vecmarl.EnvError("failed", [2], "result"), vecmarl.Option(1, 0, 2)
    assert (error.env_ids, error.result) == ([2], "result")
    assert (option.default, option.low, option.high) == (1, 0, 2)


def test_the_picture_hook_draws_a_row():
    env = CASES["walk"].make(None)
    obs, _ = env.reset_all()
    assert env.render_all(record=True)[..., 0].argmax(-1).tolist() == obs[..., 0].tolist()
