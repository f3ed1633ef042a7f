"""The real mlagents-envs, in both releases, against a stand-in player."""

import functools
import json
import shutil
import socket
import struct
import subprocess
import sys

import psutil
import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.pool.support import alive, eventually, family, interpreter, shorten_timeout

WALKER, SEER = "Walker?team=0", "Seer?team=1"


@pytest.fixture(params=["unity028", "unity110"])
def python(request):
    return interpreter(request.param)


@pytest.fixture
def player(python, tmp_path):
    return stand_ins.install("unity_player.py", python, tmp_path / "build" / "game.x86_64")


@pytest.fixture
def make(python, player, tmp_path):
    def make(script=None, n_envs=1, **options):
        arguments = ["--log", str(tmp_path / "log"), "--script", json.dumps(script)]
        options = {"file_name": player, "additional_args": arguments, **options}
        return vecmarl.make("unity", n_envs, python=python, **options)

    return make


def log(tmp_path):
    return [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


def walkers(deciding=(), ending=(), cut=()):
    """One report. A decision pays 1, an ending 100 and an interruption 50."""
    kinds = ((deciding, 1, "decides"), (ending, 100, "ends"), (cut, 50, "is cut"))
    return [[WALKER, agent, reward, event] for ids, reward, event in kinds for agent in ids]


def run(pool, n_steps):
    """For each step, lists over the agents of the first environment."""
    pool.reset_all()
    steps = []
    for _ in range(n_steps):
        action = pool.sample_actions()
        slots = action[WALKER]["continuous"]
        slots[:] = torch.arange(slots.shape[1])[:, None] / 4
        obs, reward, absorbing, info = pool.step_all(None, action)
        assert torch.equal(info["group_reward"], 10 * reward)
        final = info.get("final_obs", obs)[WALKER]["body"]
        ids, clocks, _, _ = obs[WALKER]["body"].unbind(-1)
        flat = {**info, "ids": ids, "clocks": clocks, "final": final[..., 2], "reward": reward}
        flat["absorbing"] = absorbing
        steps.append({k: v[0].int().tolist() for k, v in flat.items() if torch.is_tensor(v)})
    return {name: [step[name] for step in steps] for name in steps[0]}


def test_check_env(make):
    vecmarl.check_env(make)


def test_rows_follow_their_agents_and_each_reward_arrives_once(make, tmp_path):
    script = [
        walkers([0, 1]),
        walkers(ending=[1]),
        walkers([1, 0]),
        walkers([0, 1], ending=[0]),
        walkers([1]),  # 0 is silent
        walkers([5, 1], cut=[0]),  # 5 is late, and 0 leaves
        walkers([9, 5]),  # 9 takes the slot of 0
    ]
    with make(script, ends="never", horizon=5, max_agents={WALKER: 3}) as pool:
        seen = run(pool, 5)
    assert seen["reward"] == [[2, 102, 0], [101, 1, 0], [0, 1, 0], [50, 1, 1], [1, 0, 1]]
    assert sum(map(sum, seen["reward"])) == sum(event[2] for report in script for event in report)
    assert seen["ids"] == [[0, 1, 0]] * 3 + [[0, 1, 5], [9, 1, 5]]
    assert seen["clocks"] == [[2, 2, 0], [3, 3, 0], [3, 4, 0], [5, 5, 5], [6, 5, 6]]
    assert seen["agent_mask"] == [[1, 1, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1]]
    assert seen["agent_absorbing"] == [[0, 1, 0], [1, 0, 0]] + [[0, 0, 0]] * 3
    assert seen["agent_truncated"] == [[0, 0, 0]] * 3 + [[1, 0, 0], [1, 1, 1]]
    assert seen["final"][:2] == [[0, 1, 0], [1, 1, 0]]
    assert seen["truncated"] == [0, 0, 0, 0, 1] and not any(seen["absorbing"])
    arrived = {
        (agent, action[0]) for e in log(tmp_path)[2:] for agent, action in e["actions"].items()
    }
    assert arrived == {("0", 0), ("1", 0.25), ("5", 0.5)}


@pytest.mark.parametrize("last", ["ending", "cut"])
def test_an_agent_that_has_ended_sits_out(make, last):
    script = [walkers([3, 8]), walkers([3, 8], ending=[3]), walkers([3]), walkers(**{last: [8]})]
    with make(script) as pool:
        seen = run(pool, 3)
    assert seen["reward"] == [[101, 2], [0, 100 if last == "ending" else 50], [0, 0]]
    assert seen["clocks"] == [[1, 1], [1, 3], [1, 3]] and seen["final"][0] == [1, 0]
    assert seen["agent_mask"][0] == [0, 1]
    over, other = ("absorbing", "truncated") if last == "ending" else ("truncated", "absorbing")
    assert seen[over] == [0, 1, 1] and seen[other] == [0, 0, 0]


def test_late_behaviours_images_and_groups(make):
    script = [walkers([0, 1]), [[SEER, 2, 3, "decides"]], walkers([0])]
    group_map = {"leader": [f"{WALKER}_0"], "eyes": [SEER]}
    with make(script, max_agents={SEER: 1}, group_map=group_map) as pool:
        assert list(pool.info.groups) == ["eyes", "leader", WALKER]
        assert pool.reset_all()[1]["agent_mask"].tolist() == [[False, True, True]]
        obs, reward, _, info = pool.step_all(None, pool.sample_actions())
        assert reward.tolist() == [[3, 1, 1]] and list(info["action_mask"]) == ["leader", WALKER]
        image = obs["eyes"]["observation_1"]
        assert image.shape == (1, 1, 3, 2, 4) and image[0, 0].nonzero().tolist() == [[0, 0, 3]]
        assert pool.render(record=True)[0, 3].tolist() == [255, 0, 0]
    with make(script) as pool, pytest.raises(vecmarl.EnvError, match="leave room with max_agents"):
        run(pool, 1)


@pytest.mark.parametrize("categorical", [True, False])
def test_hybrid_actions_masks_and_side_channels(make, tmp_path, categorical):
    options = {"no_graphics": True, "time_scale": 20, "parameters": {"wind": 0.5}}
    with make(categorical_actions=categorical, **options) as pool:
        _, info = pool.reset_all()
        assert info["action_mask"][WALKER][0].int().tolist() == [[1, 1, 0, 1, 1]] * 2
        discrete = [[1, 2], [1, 0]] if categorical else [[0, 1, 0, 0, 1], [0, 1, 1, 0, 0]]
        action = {"continuous": [[[0.5], [9.0]]], "discrete": [discrete]}
        assert pool.step_all(None, {WALKER: action})[3]["invalid_action"].tolist() == [[0, 1]]
        assert not pool.step_all(None, pool.sample_actions())[3]["invalid_action"].any()
        with pytest.raises(ValueError, match="agent 0"):
            pool.step_all(None, {WALKER: {**action, "discrete": torch.tensor([discrete]) + 1}})
        pool.reset_all(options={"rain": 2})
        assert pool.call("get_stats") == [{"clock": [0, 1, 2, 0]}]
    launch, reset, step, _, second_reset = log(tmp_path)
    assert "-nographics" in launch["arguments"]
    assert step["actions"] == {"4": [0.5, 1, 2], "7": [1, 1, 1]}
    assert (b"wind" + struct.pack("<if", 0, 0.5)).hex() in reset["side_channel"]
    assert struct.pack("<f", 20).hex() in reset["side_channel"]
    assert (b"rain" + struct.pack("<if", 0, 2)).hex() in second_reset["side_channel"]


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("crash", "return code 7"), ("hang", "no answer within"), ("quit", "Communicator has exited")],
)
def test_a_player_in_trouble_is_a_failure(make, trouble, cause):
    before = family()
    with make([walkers([0]), walkers([0]), trouble]) as pool:
        run(pool, 1)
        shorten_timeout(pool, 1 if trouble == "hang" else 60)
        with pytest.raises(vecmarl.EnvError, match=cause) as caught:
            pool.step_all(None, pool.sample_actions())
        assert caught.value.result[3]["failed"].all()
        shorten_timeout(pool, 60)
        assert run(pool, 1)["clocks"] == [[1]]
        members = family() - before
    assert len(members) == 3 and not alive(members)


def test_a_missing_player(make, tmp_path):
    with pytest.raises(vecmarl.EnvError, match="Couldn't launch.*nowhere"):
        make(file_name=tmp_path / "nowhere")


def test_eight_players_on_loopback_and_none_outlives_the_parent(python, player):
    body = (
        "import sys, vecmarl\n"
        "options = dict(python=sys.argv[1], file_name=sys.argv[2], timeout=300)\n"
        "pools = [vecmarl.make('unity', 4, **options) for _ in range(2)]\n"
        "[pool.reset_all() and pool.step_all(None, pool.sample_actions()) for pool in pools]\n"
        "input('ready\\n')"
    )
    command = [sys.executable, "-c", body, python, player]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        members = family(parent.pid)
        sockets = [link for member in members for link in member.net_connections()]
        parent.kill()
    servers = [link.laddr for link in sockets if link.status == psutil.CONN_LISTEN]
    assert len(members) == 24 and len(servers) == len({server.port for server in servers}) == 8
    assert {server.ip.removeprefix("::ffff:") for server in servers} == {"127.0.0.1"}
    assert eventually(lambda: not alive(members), 5)


def test_registry_names_from_a_local_manifest(make, player, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    archive = shutil.make_archive(str(tmp_path / "game"), "zip", player.parent)
    entry = dict.fromkeys(["expected_reward", "description", "darwin_url", "win_url"])
    manifest = tmp_path / "manifest.yaml"
    entry["linux_url"] = f"file://{archive}"
    manifest.write_text(json.dumps({"environments": [{"Stroll": entry}]}))
    listed = functools.partial(make, file_name=None, manifest=manifest)
    with listed(n_envs=2, registered_name="Stroll") as pool:
        assert run(pool, 1)["ids"] == [[4, 7]]
    with pytest.raises(vecmarl.EnvError, match="did you mean 'Stroll'"):
        listed(registered_name="Strol")


def test_the_editor(make, player):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([player, "--mlagents-port", str(port)]) as editor:
        try:
            with make(file_name=None, editor_port=port) as pool:
                pool.seed(1)
                assert run(pool, 2)["clocks"] == [[1, 1], [2, 2]]
        finally:
            editor.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file_name": "a", "registered_name": "b"}, "not both"),
        ({"n_envs": 2}, "the Editor runs one"),
        ({"no_grafics": True}, "did you mean 'no_graphics'"),
        ({"additional_args": "-x"}, "list of strings"),
        ({"max_agents": {"a": 0}}, "max_agents"),
        ({"ends": "any"}, "unknown ends"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        vecmarl.make("unity", **options)


@pytest.mark.parametrize("python", ["unity028"], indirect=True)
def test_the_extra_works_in_the_interpreter_that_has_torch(python, player):
    """Its packages come first, as after `pip install '.[unity]'`, and ours after them."""
    body = (
        f"import sys; sys.path += {sys.path!r}\n"
        "import torch, mlagents_envs.environment, vecmarl\n"
        "with vecmarl.make('unity', file_name=sys.argv[1]) as env:\n"
        "    env.reset_all()\n"
        "    assert env.step_all(None, env.sample_actions())[1].tolist() == [[2, 2]]"
    )
    assert subprocess.run([python, "-c", body, player]).returncode == 0
