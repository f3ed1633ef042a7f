import functools
import ipaddress
import os
import signal
import time

import psutil
import pytest
import ray
import torch

import vecmarl
from tests.helpers import assert_same, play, rows
from tests.walk import Walk
from vecmarl import registry
from vecmarl.distributed import Sharded, cluster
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


@pytest.fixture
def pair(shared):
    shared.seed(3)
    return shared, vecmarl.make("rideshare", 5, 3, **OPTIONS)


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


def test_urban_is_equal_too(local_ray):
    with Sharded("urban_uav", 3, 2, seed=1, timeout=300) as env:
        assert_same(tuple(map(unflagged, play(env, 20))), play(vecmarl.make("urban_uav", 3, 1), 20))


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


def test_a_killed_actor_fails_its_rows_and_a_reset_rebuilds_it(pair):
    env, native = pair
    last, _ = env.reset_all()
    native.reset_all()
    action = torch.zeros(5, 5, dtype=torch.int64)
    os.kill(env._fleet.pids[1], signal.SIGKILL)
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


def test_a_hung_actor_is_timed_out_and_ended(local_ray, caplog):
    with Sharded("rideshare", 2, 1, engine="torch", timeout=2, on_failure="truncate") as env:
        actor = psutil.Process(env._fleet.pids[0])
        history = env.rollout(lambda obs, info: time.sleep(600), 3)
        assert history["truncated"].all() and not history["reward"].any()
        assert history["failed"].all() and "no answer within 2 s" in caplog.text
        assert not psutil.wait_procs([actor], timeout=30)[1]
