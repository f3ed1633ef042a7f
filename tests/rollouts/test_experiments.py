"""What a long run needs: resuming, a curriculum, a memory, whole episodes, and no waiting."""

import io
import json

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import vecmarl
from tests.helpers import assert_same, rows
from tests.rollouts.toys import SOURCES, WITH_MISHAPS, Comings, critic
from tests.walk import Walk
from vecmarl.core.trees import leaves, map_leaves
from vecmarl.rollouts import Collector, Episodes, advantages
from vecmarl.wrappers import Flatten, Normalize

NATIVE = {name: WITH_MISHAPS[name] for name in ("walk", "groups", "views", "battle", "comings")}
NATIVE["kitchen"] = lambda n: vecmarl.make("overcooked", n, 0, horizon=12)  # with summed metrics
NATIVE["scaled"] = lambda n: Normalize(SOURCES["battle"](n), rewards=True)


def counting(env):
    """A policy whose memory counts each agent's steps."""
    return lambda obs, info: (env.sample_actions(), {"memory": info["memory"] + 1})


def zeros(env):
    return torch.zeros(len(env.info.agents), 2)


def contents(rollout):
    own = {n: v for n, v in vars(rollout).items() if n[0] != "_"} | {"last": vars(rollout.last)}
    return own, filed(rollout.episodes)


def filed(episodes):
    return episodes.returns, episodes.lengths, episodes.metrics, episodes.acted


@pytest.mark.parametrize("source", NATIVE)
def test_a_resumed_collector_goes_on_as_if_it_had_never_stopped(source):
    env, later = NATIVE[source](5), NATIVE[source](5)
    collector, resumed = (Collector(each, 10, memory=zeros(each)) for each in (env, later))
    collector.collect(counting(env))
    saved = {"env": env.snapshot(), "collector": collector.state_dict()}
    expected = [contents(collector.collect(counting(env))) for _ in range(3)]
    torch.save(saved, file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed.load_state_dict(saved["collector"])
    later.reset_all(state=saved["env"])
    for each in expected:
        assert_same(contents(resumed.collect(counting(later))), each)
    assert sum(len(episodes[1]) for _, episodes in expected) >= 5


def test_a_state_of_another_shape_is_refused_whole():
    (collector := Collector(Walk(3, 0), 2)).collect()
    before = collector.state_dict()
    with pytest.raises(ValueError, match=r"has shape \(4, 2\) and this collector shape \(3, 2\)"):
        collector.load_state_dict(Collector(Walk(4, 0), 2).state_dict())
    with pytest.raises(ValueError, match="'memory'.*this collector none"):
        collector.load_state_dict(Collector(Walk(3), memory=torch.zeros(2, 1)).state_dict())
    assert_same(collector.state_dict(), before)


def test_a_curriculum_sets_the_options_of_each_new_episode():
    env, stage = vecmarl.make("rideshare", 2, 0, max_steps=3), {"n_passengers": 4}
    collector = Collector(env, 4, options=lambda: stage)
    assert collector.collect().episodes.metrics["n_passengers"].tolist() == [4, 4]
    stage["n_passengers"] = [7, 9]
    assert collector.collect().episodes.metrics["n_passengers"].tolist() == [4, 4]
    assert collector.collect().episodes.metrics["n_passengers"].tolist() == [7, 9, 7, 9]
    fixed = Collector(env, options={"n_passengers": 5})
    assert fixed.episodes().episodes.metrics["n_passengers"].tolist() == [5, 5]
    with pytest.raises(ValueError, match="n_passenger"):
        Collector(env, options={"n_passenger": 5})
    with pytest.raises(TypeError, match="a function that gives one"):
        Collector(env, options=lambda: 5).episodes()


@pytest.mark.parametrize("n_envs", [2, 5, 8])
def test_an_evaluation_takes_options_for_all_seeds_or_for_each_and_leaves_none(n_envs):
    env = vecmarl.make("rideshare", n_envs, 0, max_steps=3)
    before = env.reset_all()[1]["n_passengers"]
    for given in (6, [3, 4, 5, 6, 7], torch.arange(3, 8)):
        for options in ({"n_passengers": given}, lambda given=given: {"n_passengers": given}):
            found = vecmarl.evaluate(env, None, range(5), options=options).metrics["n_passengers"]
            assert torch.equal(found, torch.as_tensor(given).expand(5))
    assert torch.equal(env.reset_all()[1]["n_passengers"], before)


@pytest.mark.parametrize("source", WITH_MISHAPS)
def test_a_memory_starts_anew_with_each_agents_episode_and_reaches_bootstraps(source):
    with WITH_MISHAPS[source](3) as env:
        collector = Collector(env, 9, memory=zeros(env) + 5)
        rollouts = [collector.collect(counting(env)) for _ in range(4)]
    age = torch.full_like(rollouts[0].reward[0], 5)
    for rollout in rollouts:
        assert rollout.extras == {}
        for step in range(9):
            assert torch.equal(rollout.info["memory"][step, ..., 0], age)
            here = rollout.last.step == step
            after = rollout.last.info["memory"][here, :, 0]
            assert torch.equal(after, age[rollout.last.row[here]] + 1)
            age = torch.where((rollout.terminated | rollout.truncated)[step], 5, age + 1)


def test_a_row_that_others_moved_loses_its_memory_only_once():
    env = vecmarl.make("rideshare", 2, 0)
    env.reset_all()
    env.step_all(None, env.sample_actions())
    collector = Collector(env, 2, memory=zeros(env))
    ages = [collector.collect(counting(env)).info["memory"][:, 0, 0, 0] for _ in range(3)]
    assert torch.cat(ages).tolist() == [0, 1, 2, 3, 4, 5]


def test_a_memory_may_be_a_view_of_the_observation_or_of_itself():
    env, seen = vecmarl.make("battle", 1, 0, copy=False), []
    first = (torch.zeros(5, 80),) * 2

    def two_frames(obs, info):
        seen.append([each.clone() for each in (obs, *info["memory"])])
        return env.sample_actions(), {"memory": (obs, info["memory"][0])}

    Collector(env, 3, memory=first).collect(two_frames)
    vecmarl.evaluate(env, two_frames, [0], max_steps=3, memory=first)
    for one, two, three in (seen[:3], seen[3:]):
        assert_same(three[1:], [two[0], one[0]])


def test_an_evaluation_keeps_a_memory_in_the_same_way():
    env = vecmarl.make("rideshare", 2, 0, max_steps=4)
    seen = []

    def policy(obs, info):
        seen.append(info["memory"]["team"][0].item())
        return env.sample_actions(), {"memory": {"team": info["memory"]["team"] + 1}}

    vecmarl.evaluate(env, policy, range(4), memory={"team": torch.zeros(1)})
    assert seen == [0, 1, 2, 3] * 2
    with pytest.raises(ValueError, match="first axis must be 4 agents, or 1"):
        Collector(env, memory=torch.zeros(64))
    with pytest.raises(ValueError, match=r"must return \(action, {'memory'.*got none"):
        Collector(env, memory=zeros(env)).collect()


@pytest.mark.parametrize("source", WITH_MISHAPS)
def test_whole_episodes_are_the_first_of_each_row_and_then_padding(source):
    with WITH_MISHAPS[source](4) as env, WITH_MISHAPS[source](4) as twin:
        whole, plain = Collector(env).episodes(), Collector(twin, 40).collect()
    lengths = (~whole.padding).sum(0).tolist()
    assert max(lengths) == len(whole.reward) and whole.info["episode_start"].sum() == 4
    for row, length in enumerate(lengths):
        ours, theirs = (
            map_leaves(
                lambda v, row=row, length=length: v[:length, row],
                (r.obs, r.info, r.reward, r.terminated, r.truncated, r.valid),
            )
            for r in (whole, plain)
        )
        assert_same(ours, theirs)
        assert plain.info["episode_start"][length, row]
        for part in (
            whole.valid,
            whole.has_target,
            whole.reward,
            whole.terminated,
            whole.truncated,
        ):
            assert not part[length:, row].any()
        own, other = ((r.last.row == row) & (r.last.step == length - 1) for r in (whole, plain))
        assert own.sum() == 1
        assert_same(rows(whole.last.obs, own), rows(plain.last.obs, other))
    kept = [length for length, lost in zip(lengths, whole.failed.any(0)) if not lost]
    assert whole.episodes.lengths.tolist() == sorted(kept)
    assert_same(gains(whole)[whole.valid], gains(plain)[: max(lengths)][whole.valid])


def gains(rollout):
    team = rollout.reward.shape[2]
    values = torch.stack([critic(rows(rollout.obs, t), team) for t in range(len(rollout.reward))])
    return advantages(rollout, values, critic(rollout.last.obs, team), 0.9)[0]


def test_a_long_episode_is_kept_whole_or_truncated_at_max_steps():
    collector = Collector(vecmarl.make("rware", 2, 0, max_steps=600), 3)
    assert collector.episodes().episodes.lengths.tolist() == [600, 600]
    cut = collector.episodes(max_steps=7)
    assert cut.truncated.all(2).all(1).tolist() == [False] * 6 + [True]
    assert collector.collect().info["episode_start"][0].all()


@pytest.mark.parametrize(
    "make",
    [
        lambda **own: Comings(4, 0, **own),
        lambda **own: vecmarl.make("battle", 4, 0, map_name="3m", episode_limit=9, **own),
    ],
)
def test_without_checks_the_advantages_and_episodes_are_the_same(make):
    collectors = Collector(make(), 13), Collector(make(validate=False), 13)
    for _ in range(3):
        checked, unchecked = (collector.collect() for collector in collectors)
        assert_same(filed(unchecked.episodes), filed(checked.episodes))
        assert_same(gains(unchecked), gains(checked))


class Recording(TorchDispatchMode):
    """As a CUDA graph does, it notes operations with their tensors, and repeats only those."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        return result

    def replay(self):
        for function, args, kwargs, result in self.calls:
            again = function(*args, **kwargs)
            pairs = zip(result, again) if isinstance(result, (tuple, list)) else [(result, again)]
            for old, new in pairs:
                if old.untyped_storage().data_ptr() != new.untyped_storage().data_ptr():
                    old.copy_(new)


def learner(env):
    collector = Collector(env, 3, memory=zeros(env), options={"n_passengers": 6})

    def turn():
        rollout = collector.collect(counting(env))
        values = rollout.info["memory"][..., 0]
        return rollout, advantages(rollout, values, rollout.last.info["memory"][..., 0], 0.9)

    return turn


def drivers(**options):
    return Flatten(
        vecmarl.make("rideshare", 2, 0, max_steps=4, engine="torch", validate=False, **options)
    )


def test_without_checks_no_value_is_read():
    turn = learner(drivers(device="meta"))
    for _ in range(2):
        rollout, found = turn()
        assert all(part.is_meta for _, part in leaves((found, rollout.obs, vars(rollout.last))))


def test_a_recorded_collection_replays_as_it_would_run(monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)  # so that numpy does nothing
    recorded, eager = learner(drivers()), learner(drivers())
    recorded(), eager(), eager()
    with Recording() as graph:
        rollout, found = recorded()
    for _ in range(4):
        graph.replay()
        expected = eager()
        assert_same((contents(rollout), found), (contents(expected[0]), expected[1]))


def test_a_summary_is_flat_numbers_by_group():
    returns = torch.tensor([[1.0, 3, 10], [3, 5, 40]])
    metrics, teams = (
        {"won": torch.tensor([True, False]), "length": torch.ones(2)},
        {"a": [0, 1], "b": [2]},
    )
    episodes = Episodes(returns, torch.tensor([4, 8]), metrics, torch.tensor(True), teams, metrics)
    means = {
        "return": 31 / 3,
        "return/a": 3,
        "return/b": 25,
        "length": 6,
        "won": 0.5,
        "metric/length": 1,
    }
    errors = zip(means, [17 / 3, 1, 15, 2, 0.5, 0])
    expected = {"episodes": 2, **means, **{f"{name}_stderr": error for name, error in errors}}
    assert json.loads(json.dumps(episodes.summary())) == pytest.approx(expected)
    assert Collector(SOURCES["battle"](2), 1).collect().episodes.summary() == {"episodes": 0}
