"""Launching, talking to and closing a stand-in player, through the real mlagents-envs."""

import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
import torch

import vecmarl
from tests.backends.stand_ins.unity_rig import CLIENTS, SEER, WALKER, Rig, play
from tests.pool.support import alive, eventually, family

CHANNELS = "tests.backends.stand_ins.unity_channels"


@pytest.fixture
def rig(request, tmp_path):
    return Rig(tmp_path, getattr(request, "param", "unity110"))


both_clients = pytest.mark.parametrize("rig", CLIENTS, indirect=True)
old_client = pytest.mark.parametrize("rig", ["unity028"], indirect=True)


@pytest.fixture
def said(capfd, recwarn):
    """The warnings so far, whether a worker has printed them or passed them on."""
    return lambda: capfd.readouterr().err + " ".join(str(entry.message) for entry in recwarn)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.slow
def test_check_env(rig):
    scene = {"agents": [{"max_step": 9}, {"max_step": 8, "period": 2}]}
    vecmarl.check_env(lambda **keywords: rig.make(scene, n_workers=1, **keywords))


@both_clients
@pytest.mark.parametrize("version", ["2.3.0-exp.3", "3.0.0"])
def test_images_are_channels_first_from_any_player(rig, said, version):
    shapes = {"png": [3, 2, 4], "raw": [3, 2, 4], "cube": [3, 3, 3], "grey": [1, 2, 4]}
    shapes |= {"bare": [5, 2, 4], "GridSensor": [2, 3, 4], "": [2, 3], "observation_7": [1]}
    sensors = [
        {"name": name, "shape": shape, "png": name in ("png", "grey"), "properties": name != "bare"}
        for name, shape in shapes.items()
    ]
    scene = {"version": version, "agents": [{"behaviour": SEER, "max_step": 1}] * 2}
    with rig.make({**scene, "sensors": {SEER: sensors}}, no_graphics=True, ends="never") as pool:
        pool.reset_all()
        obs, _, _, info = pool.step_all(None, pool.sample_actions())
        assert pool.render(record=True)[1, 3].tolist() == [7, 15, 23]
    for name, shape in shapes.items():
        expected = torch.arange(torch.Size(shape).numel()).reshape(shape).expand(1, 2, *shape)
        for seen in (obs, info["final_obs"]):
            scale = 255 if name in ("png", "grey") else 1
            torch.testing.assert_close(seen[SEER][name or "observation_7_"], expected / scale)
    warnings = said()
    assert "images are blank: 'png' of" in warnings and "GridSensor" not in warnings


@pytest.mark.parametrize(("rig", "categorical"), [*zip(CLIENTS, [True, False])], indirect=["rig"])
def test_hybrid_actions_masks_and_settings(rig, said, categorical):
    settings = {"time_scale": 20, "capture_frame_rate": 60, "target_frame_rate": -1}
    options = {"no_graphics": True, "num_areas": 3, "parameters": {"wind": 0.5}, **settings}
    with rig.make(categorical_actions=categorical, **options) as pool:
        _, info = pool.reset_all()
        assert info["action_mask"][WALKER][0].int().tolist() == [[1, 1, 0, 1, 1]] * 2
        discrete = [[1, 2], [1, 0]] if categorical else [[0, 1, 0, 0, 1], [0, 1, 1, 0, 0]]
        action = {"continuous": [[[0.5], [9.0]]], "discrete": [discrete]}
        info = pool.step_all(None, {WALKER: action})[3]
        assert info["invalid_action"].tolist() == [[0, 1]]
        assert info["action_mask"][WALKER][0].int().tolist() == [[1, 1, 1, 0, 1]] * 2
        assert not pool.step_all(None, pool.sample_actions())[3]["invalid_action"].any()
        with pytest.raises(ValueError, match="agent 0"):
            pool.step_all(None, {WALKER: {**action, "discrete": torch.tensor([discrete]) + 1}})
        pool.reset_all(options={"level": 2**24 + 1})
        assert pool.call("get_stats") == [{"tick": [1, 2, 3, 4]}]
        with pytest.raises(vecmarl.EnvError, match="float32 value, got 'level'"):
            pool.reset_all(options={"level": 1e39})
    assert "-nographics" in rig.log("arguments")[0] and rig.log("num_areas") == [3]
    assert rig.log("actions")[1] == {"0": [0.5, 1, 2], "1": [1, 1, 1]}
    assert rig.log("told") == [{**settings, "wind": 0.5}, {}, {}, {"level": 2**24}]
    assert rig.log("quit") == [True]
    warnings = said()
    assert "'level' arrives as 16777216" in warnings and "blank" not in warnings


def test_own_channels_work_beside_ours_and_outlast_a_relaunch(rig):
    channels = [f"{CHANNELS}:{name}" for name in ("engine", "parameters", "Stats")]
    options = {"time_scale": 5, "parameters": {"wind": 1}, "relaunch_on_reset": True}
    with rig.make(side_channels=channels, **options) as pool:
        pool.call("set_float_parameter", "early", 2)
        play(pool, 1)
        pool.call("set_float_parameter", "late", 3)
        play(pool, 1)
        assert pool.call("ticks") == [[1, 2, 1, 2]] == [pool.call("get_stats")[0]["tick"]]
    always = {"quality_level": 2, "time_scale": 5, "wind": 1}
    assert rig.log("told") == [always, {**always, "early": 2}, {}, {**always, "late": 3}, {}]


def test_the_limits_on_size(rig, said):
    """Ours on a report is lifted, the player's on an order is named, and so is ours on stats."""
    scene = {"sensors": {WALKER: [{"name": "wide", "shape": [600_000]}]}, "stats": 10_001}
    with rig.make(scene) as pool:
        assert pool.reset_all()[0][WALKER]["wide"][0, :, -1].tolist() == [599_999] * 2
        assert len(pool.call("get_stats")[0]["tick"]) == 10_000
        with pytest.raises(vecmarl.EnvError, match="quits on more than 4 MiB"):
            pool.reset_all(options={"x" * (4 << 20): 1})
    warnings = said()
    assert "latest 10,000 values of ['tick']" in warnings and "pure Python" not in warnings


def test_a_pure_python_protobuf_warns(rig, said, monkeypatch):
    monkeypatch.setenv("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    with pytest.raises(vecmarl.EnvError, match="Couldn't launch.*nowhere"):
        rig.make(file_name=rig.player.with_name("nowhere"))
    assert "protobuf runs as pure Python" in said()


@pytest.mark.parametrize(
    ("rig", "trouble", "cause"),
    [
        ("unity028", "crash", "return code 7"),
        ("unity110", "quit", "Communicator has exited"),
        pytest.param(
            "unity028",
            "hang",
            "(?s)no answer within the timeout of 15 s.*Behavior Type",
            marks=pytest.mark.slow,
        ),
    ],
    indirect=["rig"],
)
def test_a_player_in_trouble_is_a_failure(rig, trouble, cause):
    before = family()
    with rig.make({"trouble": {"2": trouble}}, timeout=15 if trouble == "hang" else 60) as pool:
        play(pool, 1)
        first = family() - before
        with pytest.raises(vecmarl.EnvError, match=cause) as caught:
            pool.step_all(None, pool.sample_actions())
        assert caught.value.result[3]["failed"].all()
        assert play(pool, 1)["tick"] == [[1, 1], [2, 2]]
        members = family() - before
        assert len(members) == 3 and len(members & first) == 2  # only the player is new
    assert not alive(members | first)


@pytest.mark.slow
def test_a_silent_handshake_has_the_hints_too(rig):
    with pytest.raises(vecmarl.EnvError, match="(?s)no answer within.*user interaction"):
        rig.make({"trouble": {"-1": "hang"}}, timeout=15)


@old_client
def test_players_are_on_loopback_and_none_outlives_the_parent(rig):
    """In the interpreter that has torch, as after `pip install '.[unity]'`."""
    body = (
        f"import sys; sys.path += {sys.path!r}\n"
        "import torch, mlagents_envs.environment, vecmarl\n"
        "options = dict(file_name=sys.argv[1], n_workers=1, timeout=300)\n"
        "pools = [vecmarl.make('unity', 2, **options) for _ in range(2)]\n"
        "[pool.reset_all() for pool in pools]\n"
        "print([pool.step_all(None, pool.sample_actions())[1].sum().item() for pool in pools])\n"
        "input()"
    )
    command = [rig.python, "-uc", body, rig.player]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"[4.0, 4.0]\n"
        members = family(parent.pid)
        sockets = [link for member in members for link in member.net_connections()]
        parent.kill()
    servers = [link.laddr for link in sockets if link.status == psutil.CONN_LISTEN]
    assert len(members) == 8 and len(servers) == len({server.port for server in servers}) == 4
    assert {server.ip.removeprefix("::ffff:") for server in servers} == {"127.0.0.1"}
    assert eventually(lambda: not alive(members))


@pytest.fixture
def listed(rig, tmp_path, monkeypatch):
    """Options for a local manifest that has the stand-in as "Stroll"."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    archive = shutil.make_archive(str(tmp_path / "game"), "zip", rig.player.parent)
    entry = dict.fromkeys(["expected_reward", "description", "darwin_url", "win_url"])
    entry |= {"linux_url": f"file://{archive}", "additional_args": ["--level", "2"]}
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text(json.dumps({"environments": [{"Stroll": entry}]}))
    return {"file_name": None, "manifest": manifest}


@both_clients
def test_players_from_a_registry_start_side_by_side(rig, listed, tmp_path):
    """Neither calls before both have started, so a lock around the launch would time out."""
    (tmp_path / "meeting").mkdir()
    scene = {"meeting": [str(tmp_path / "meeting"), 2]}
    with rig.make(scene, 2, registered_name="Stroll", **listed) as pool:
        assert play(pool, 1)["reward"] == [[0, 0], [1, 1]]
    assert [arguments[-2:] for arguments in rig.log("arguments")] == [["--level", "2"]] * 2


def test_a_misspelt_registry_name(rig, listed):
    with pytest.raises(vecmarl.EnvError, match="did you mean 'Stroll'"):
        rig.make(registered_name="Strol", **listed)


def test_the_editor_is_reset_and_is_let_go_after_a_failure(rig):
    port = free_port()
    scene = {"agents": [{}, {"enabled": False}], "events": {"4": [["enable", 1]]}}
    command = [rig.player, "--mlagents-port", str(port), *rig.arguments(scene)]
    with subprocess.Popen(command) as editor:
        try:
            with rig.make(file_name=None, editor_port=port) as pool:
                pool.seed(1)
                assert play(pool, 2)["tick"] == [[2], [3], [4]]
                with pytest.raises(vecmarl.EnvError, match="max_agents"):
                    pool.step_all(None, pool.sample_actions())
            assert editor.wait(60) == 0 and rig.log("quit") == [True]
        finally:
            editor.kill()
    with socket.create_server(("127.0.0.1", port)), pytest.raises(vecmarl.EnvError, match="in use"):
        rig.make(file_name=None, editor_port=port)


def test_relaunches_without_reseeding_repeat(rig):
    with rig.make(seed=0, reseed=False, relaunch_on_reset=True) as pool:
        runs = [[play(pool, 0, seeds=[5]), play(pool, 0), play(pool, 0)] for _ in range(2)]
    assert runs[0] == runs[1] and rig.log("seed")[1] == 5 and len(set(rig.log("seed")[1:])) == 3


@old_client
def test_players_in_the_callers_process_need_no_close(rig):
    body = (
        f"import sys; sys.path += {sys.path!r}\n"
        "import vecmarl\n"
        "pool = vecmarl.make('unity', 2, file_name=sys.argv[1], n_workers=0)\n"
        "pool.reset_all()\n"
        "assert pool.step_all(None, pool.sample_actions())[1].tolist() == [[1, 1]] * 2"
    )
    assert subprocess.run([rig.python, "-c", body, rig.player]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file_name": "a", "registered_name": "b"}, "not both"),
        ({"n_envs": 2}, "the Editor runs one"),
        ({"relaunch_on_reset": True}, "the Editor cannot be relaunched"),
        ({"no_grafics": True}, "did you mean 'no_graphics'"),
        ({"additional_args": "-x"}, "list of strings"),
        ({"max_agents": {"a": 0}}, "max_agents"),
        ({"ends": "any"}, "unknown ends"),
        ({"time_scale": 0.5}, "time_scale must be in 1"),
        ({"capture_frame_rate": -1}, "capture_frame_rate"),
        ({"target_frame_rate": 2**31}, "target_frame_rate"),
        ({"num_areas": 0}, "num_areas"),
        ({"timeout": "long"}, "timeout must be a number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        vecmarl.make("unity", **options)
