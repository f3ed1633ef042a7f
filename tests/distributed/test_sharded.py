import contextlib
import functools
import ipaddress
import os
import re
import signal
import time

import psutil
import pytest
import ray
import torch

import vecmarl
from tests.core.test_interrupts import Interrupted
from tests.helpers import ROOT, assert_same, play, rows
from tests.simulators import CASES
from tests.walk import Walk
from vecmarl import registry
from vecmarl.distributed import Sharded, cluster, loopback
from vecmarl.envs.rideshare import policies

pytestmark = pytest.mark.xdist_group("ray")
OPTIONS = {"max_steps": 8, "n_drivers": 5}


@pytest.fixture(scope="module")
def local_ray():
    """One instance for the whole module, and the processes that were there before it."""
    before = set(psutil.Process().children(recursive=True))
    assert cluster.join(None)
    yield before
    started = set(psutil.Process().children(recursive=True)) - before
    cluster.leave()
    assert not ray.is_initialized()
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture(scope="module")
def shared(local_ray):
    with Sharded("rideshare", 5, 2, **OPTIONS) as env:
        yield env


@pytest.mark.slow
def test_a_users_groups_and_shaped_options_come_through_shards(local_ray):
    for name, options in (
        ("tests.core.relay:Relay", {}),
        ("tests.core.test_episode_options:Graded", {"speeds": [3, 4]}),
    ):
        whole = vecmarl.make(name, 3, 0, **options)
        with Sharded(name, 3, 2, seed=0, **options) as env:
            results = [play(each, 7) for each in (env, whole)]
            given = {"state": whole.snapshot(), "options": {n: torch.rand(3, 2) for n in options}}
            for ours, theirs in [
                *zip(*results),
                [each.reset_all(**given) for each in (env, whole)],
            ]:
                assert not ours[-1].pop("failed").any()
                assert_same(ours, theirs)


@pytest.fixture
def pair(shared):
    shared.seed(3)
    return shared, vecmarl.make("rideshare", 5, 3, **OPTIONS)


def pid_of(env, shard):
    return ray.get(env._actors.handles[shard].__ray_call__.remote(lambda _: os.getpid()))


def unflagged(result):
    *rest, info = result
    assert not info["failed"].any()
    return *rest, {name: value for name, value in info.items() if name != "failed"}


def test_the_local_instance_listens_on_loopback_only_and_has_no_api_server(local_ray, shared):
    processes = set(psutil.Process().children(recursive=True)) - local_ray | {psutil.Process()}
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening]
    assert len(addresses) >= 4 and all(address.is_loopback for address in addresses)
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)


def test_a_second_address_is_refused(local_ray):
    with pytest.raises(ValueError, match="connected already.*'127.0.0.1:1'.*close every other"):
        Sharded("rideshare", 2, 1, address="127.0.0.1:1")
    for same in (None, "local", ray.get_runtime_context().gcs_address):
        assert cluster.join(same)
        cluster.leave()
    assert ray.is_initialized()


def test_a_connection_of_the_users_is_neither_taken_over_nor_ended(local_ray, monkeypatch):
    monkeypatch.setattr(cluster, "_connected_to", lambda: "127.0.0.1:2")
    assert not cluster.join(None)
    with pytest.raises(ValueError, match=r"call ray\.shutdown"):
        cluster.join("local")
    monkeypatch.setattr(cluster, "_users", 1)
    monkeypatch.setattr(cluster, "_addresses", cluster._addresses)
    cluster.leave()
    assert ray.is_initialized()


def test_an_untested_ray_is_never_started(monkeypatch):
    started = []
    monkeypatch.setattr(ray, "init", lambda *_, **__: started.append(True))
    variables, original = dict(os.environ), ray._private.node.Node.start_api_server
    loopback.start()
    assert variables == os.environ and ray._private.node.Node.start_api_server is original
    monkeypatch.delattr(ray._private.node.Node, "start_api_server")
    with pytest.raises(RuntimeError, match="internals differ.*ray.init yourself"):
        loopback.start()
    extra = re.search(r'"ray>=([\d.]+),<([\d.]+)"', (ROOT / "pyproject.toml").read_text())
    assert extra[1] == "{}.{}".format(*loopback.OLDEST)
    assert extra[2] == f"{loopback.NEWEST[0]}.{loopback.NEWEST[1] + 1}"
    monkeypatch.setattr(ray, "__version__", extra[2] + ".0")
    with pytest.raises(RuntimeError, match=f"Ray {extra[2]}.0 is installed.*outside that range"):
        loopback.start()
    assert started == [True]


@pytest.mark.slow
def test_kernels_are_compiled_while_starting_and_no_trace_is_left(local_ray):
    def first_policy(obs, info):
        from vecmarl.core.kernels import cpu

        assert len(cpu._loops) == 2  # the rules, and sampling
        return policies.pooling(obs, info)

    native = vecmarl.make("rideshare", 2, 0, **OPTIONS)
    with Sharded("rideshare", 2, 1, seed=0, **OPTIONS) as env:
        assert_same(env.snapshot(), native.snapshot())
        assert_same(unflagged(env.reset_all([True, False])), native.reset_all([True, False]))
        assert not env.rollout(first_policy, 1)["failed"].any()


@pytest.mark.slow
def test_check_env_passes_on_a_users_own_name(local_ray, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {"walk": Walk})
    vecmarl.check_env(functools.partial(Sharded, "walk", n_shards=2))


def test_it_equals_the_unsharded_environment_exactly(pair):
    env, native = pair
    assert_same(tuple(map(unflagged, play(env, 20))), play(native, 20))
    assert_same(env.snapshot(), native.snapshot())
    mask, clones = [True, False, True, True, False], rows(native.snapshot(), [4, 3, 2, 1, 0])
    for choices in ({"state": clones, "seeds": [1, 2, 3, 4, 5]}, {"options": {"n_passengers": 40}}):
        assert_same(unflagged(env.reset_all(mask, **choices)), native.reset_all(mask, **choices))
        assert_same(env.snapshot(), native.snapshot())
    assert (env.render_all(mask, record=True) == native.render_all(mask, record=True)).all()


@pytest.mark.slow  # each starts actors of its own
@pytest.mark.parametrize(
    "case", {case.name: case for case in CASES}.values(), ids=lambda case: case.label
)
def test_every_simulator_shards(local_ray, case):
    with Sharded(case.name, 5, 2, seed=0, **case.options) as env:
        results = tuple(map(unflagged, play(env, 5)))
    alone = play(case.make(5), 5)  # a battle has SMAC's flag of its own
    assert_same(results, tuple(unflagged(r) if "failed" in r[-1] else r for r in alone))


def scribbling(obs, info):
    action = policies.pooling(obs, info)
    obs["tasks"].clamp_(min=0)
    return action


@pytest.mark.parametrize("policy", [scribbling, None])
def test_a_rollout_equals_the_loop_that_it_stands_for(pair, policy):
    env, native = pair
    env.reset_all()
    history = env.rollout(policy, 20, keep=["next_obs", "action"])
    for step, (obs, reward, _, info) in enumerate(play(native, 20, policy)[1:]):
        kept = rows(history, step)
        assert_same(
            (kept["next_obs"], kept["reward"], kept["truncated"]), (obs, reward, info["truncated"])
        )
    assert history["action"].shape == (20, 5, 5) and not history["failed"].any()
    assert_same(env.snapshot(), native.snapshot())


def test_input_that_one_shard_refuses_moves_no_shard(pair):
    env, _ = pair
    env.reset_all()
    damaged = env.snapshot()
    damaged["state.count"][4] = 999
    env.step_all(None, env.sample_actions())
    before = env.snapshot()
    with pytest.raises(ValueError, match="damaged"):
        env.reset_all(state=damaged)
    with pytest.raises(ValueError, match="environment 4"):
        env.step_all(None, [[0] * 5] * 4 + [[99] * 5])
    with pytest.raises(TypeError, match="did you mean 'max_steps'"):
        Sharded("rideshare", 4, 2, max_step=3)
    assert_same(env.snapshot(), before)


@pytest.mark.slow
def test_a_killed_actor_fails_its_rows_and_a_reset_rebuilds_it(pair):
    env, native = pair
    last, _ = env.reset_all()
    native.reset_all()
    action = torch.zeros(5, 5, dtype=torch.int64)
    os.kill(pid_of(env, 1), signal.SIGKILL)
    with pytest.raises(vecmarl.EnvError, match="shard 1") as caught:
        env.step_all(None, action)
    obs, reward, _, info = caught.value.result
    assert caught.value.env_ids == [2, 3, 4] and not reward[2:].any()
    assert info["failed"].tolist() == info["truncated"].tolist() == [False] * 2 + [True] * 3
    assert_same(rows(obs, slice(2, 5)), rows(last, slice(2, 5)))
    assert_same(rows(obs, slice(2)), rows(native.step_all(None, action)[0], slice(2)))
    with pytest.raises(vecmarl.EnvError, match="reset them first"):
        env.snapshot()

    mask = [False, False, True, False, True]
    env.reset_all(mask)
    native.reset_all(mask)
    obs, _, _, info = env.step_all(None, action)
    assert info["failed"].tolist() == [False, False, False, True, False]
    assert_same(rows(obs, 3), rows(last, 3))
    assert_same(rows(obs, [0, 1, 2, 4]), rows(native.step_all(None, action)[0], [0, 1, 2, 4]))
    assert_same(unflagged(env.reset_all()), native.reset_all())


@pytest.mark.slow
def test_a_hung_actor_is_timed_out_and_ended(local_ray, caplog):
    with Sharded("rideshare", 2, 1, engine="torch", timeout=2, on_failure="truncate") as env:
        actor = psutil.Process(pid_of(env, 0))
        history = env.rollout(lambda obs, info: time.sleep(600), 3)
        assert history["truncated"].all() and not history["reward"].any()
        assert history["failed"].all() and "no answer within 2 s" in caplog.text
        assert not psutil.wait_procs([actor], timeout=30)[1]


@pytest.mark.slow
def test_a_hung_shard_takes_no_time_from_the_answers_of_others(pair, monkeypatch):
    """As on a cluster, where fetching an answer takes a while after it is given."""

    def slow_get(reply, timeout):
        if timeout < 1:
            raise ray.exceptions.GetTimeoutError
        return get(reply, timeout=timeout)

    env, get = pair[0], ray.get
    env.reset_all()
    stopped = psutil.Process(pid_of(env, 0))
    monkeypatch.setattr(ray, "get", slow_get)
    monkeypatch.setattr(env, "_timeout", 4)
    os.kill(stopped.pid, signal.SIGSTOP)
    try:
        with pytest.raises(vecmarl.EnvError, match="shard 0: no answer") as caught:
            env.step_all(None, torch.zeros(5, 5, dtype=torch.int64))
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            stopped.kill()
    assert caught.value.env_ids == [0, 1]


@pytest.mark.slow
def test_scoring_leaves_shards_as_they_were_and_an_interrupted_wrapper_ends_their_episodes(pair):
    for env in pair:
        play(env, 2)
    vecmarl.evaluate(pair[0], None, range(7))
    assert_same(*[env.snapshot() for env in pair])
    wrapped = Interrupted(pair[0])
    with pytest.raises(KeyboardInterrupt):
        wrapped.step_all([True, True, False, False, True], wrapped.sample_actions())
    assert wrapped.snapshot()["truncated"].tolist() == [True, True, False, False, True]
