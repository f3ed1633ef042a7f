import os
import subprocess
from pathlib import Path

import pytest
import torch
from gymnasium import spaces
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import check_env_specs

import vecmarl
from tests.adapters.sources import SOURCES, TIME_LIMITED
from tests.helpers import assert_same
from vecmarl.adapters.torchrl import to_torchrl


@pytest.mark.parametrize("name", SOURCES)
def test_torchrls_spec_check_and_a_collector_pass(name):
    env = to_torchrl(SOURCES[name](3))
    check_env_specs(env)
    collector = Collector(env, env.rand_action, frames_per_batch=45, total_frames=90)
    batches = [batch.clone() for batch in collector]
    collector.shutdown()
    assert [batch.shape for batch in batches] == [(3, 15)] * 2
    assert all(batch["next", "done"].any(1).all() for batch in batches)


def test_a_rollout_is_the_native_episode():
    native, env = SOURCES["rideshare"](2), to_torchrl(SOURCES["rideshare"](2))
    rollout = env.rollout(12)
    native.reset_all()
    for step in rollout.unbind(1):
        obs, reward, _, info = native.step_all(None, step["driver", "action"])
        assert_same(step["next", "driver", "observation"].to_dict(), obs)
        assert_same(step["next", "driver", "reward"][..., 0], reward)
        assert_same(step["next", "driver", "action_mask"], info["action_mask"])
        assert_same(step["next", "state"], info["global_state"])
    assert not rollout["next", "driver", "info", "invalid_action"].any()


def test_partial_steps_and_resets_leave_the_other_rows():
    env = to_torchrl(SOURCES["pairs"](3))
    data = env.step_mdp(env.rand_step(env.reset()))
    data["_step"] = torch.tensor([True, False, True])
    stepped = env.rand_step(data)
    assert not stepped["next", "driver", "reward"][1].any()
    data = env.step_mdp(stepped)
    data["_reset"] = torch.tensor([[False], [False], [True]])
    assert env.reset(data)["driver", "observation", "time"][:, 0, 0].tolist() == [2, 1, 0]


def test_a_mask_from_another_device_resets_some_rows():
    class Blind(vecmarl.VectorizedEnvironment):
        def _reset(self, episode):
            return {"seen": episode.clock[:, None] * 0}

        def _observe(self, state, episode):
            return state["seen"], {}

    info = vecmarl.MDPInfo(spaces.Discrete(2), spaces.Discrete(2), device="meta")
    env = to_torchrl(Blind(info, 2, validate=False))
    on_the_cpu = TensorDict({"_reset": torch.tensor([[True], [False]])}, [2])
    assert env._reset(on_the_cpu)["done"].is_meta


@pytest.mark.parametrize("name", TIME_LIMITED)
def test_a_time_limit_is_truncation(name):
    env = to_torchrl(TIME_LIMITED[name](2))
    last = env.rollout(10)["next"]
    env.close()
    assert last["truncated"][..., 0].tolist() == [[False] * 3 + [True]] * 2
    assert not last["terminated"].any()


@pytest.mark.skipif(
    "VECMARL_BENCHMARL_PYTHON" not in os.environ, reason="needs VECMARL_BENCHMARL_PYTHON"
)
@pytest.mark.parametrize("name", ["rideshare", "urban_uav"])
def test_benchmarls_mappo_runs_an_iteration(name, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "benchmarl_mappo.py"
    command = [os.environ["VECMARL_BENCHMARL_PYTHON"], script, name]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "iterations: 1, frames: 800" in output
