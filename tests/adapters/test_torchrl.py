import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import ActionMask, StepCounter, TransformedEnv, check_env_specs
from torchrl.modules import QValueModule

import vecmarl
from tests.adapters.sources import SOURCES, TIME_LIMITED
from tests.helpers import assert_same
from tests.pool.scripted import Scripted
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


def collected(env):
    collector = Collector(env, frames_per_batch=240, total_frames=240)
    (batch,) = collector
    collector.shutdown()
    return batch


@pytest.mark.parametrize(
    "transform",
    [None, StepCounter, lambda: ActionMask(("agent", "action"), ("agent", "action_mask"))],
)
@pytest.mark.parametrize("play", [collected, lambda env: env.rollout(60)])
def test_play_without_a_policy_follows_each_steps_mask(transform, play):
    env = to_torchrl(vecmarl.make("battle", 4, 0, map_name="3m"))
    steps = play(env if transform is None else TransformedEnv(env, transform()))
    assert not steps["next", "agent", "info", "invalid_action"].any()
    assert (steps["agent", "action"] > 5).any()  # no attack is legal at the start


def test_the_action_spec_holds_the_latest_mask_and_suits_torchrls_modules():
    env = to_torchrl(vecmarl.make("battle", 2, 0, map_name="3m"))
    check_env_specs(env)
    steps = env.rollout(12)
    spec = env.full_action_spec["agent", "action"]
    assert torch.equal(spec.mask, steps["next", "agent", "action_mask"][:, -1])
    assert QValueModule(spec=spec).action_space == "categorical"


def test_a_mask_that_no_spec_can_hold_brings_a_warning_when_it_is_broken():
    with pytest.warns(UserWarning, match="forbidden action.*rand_action"):
        collected(to_torchrl(SOURCES["pairs"](4)))


@pytest.mark.parametrize("nested", [False, True])
def test_several_choices_are_masked_too(nested):
    choices, mask = spaces.MultiDiscrete([2, 3]), np.array([0, 1, 1, 0, 1], np.int8)
    if nested:
        choices, mask = spaces.Dict(arm=choices, leg=spaces.Discrete(2)), {"arm": mask}
    with vecmarl.Pool(lambda: Scripted(done=choices, info={"action_mask": mask}), 2, 0) as pool:
        action = collected(to_torchrl(pool))["agent", "action"][:, 1:]
    drawn = (action["arm"] if nested else action).flatten(0, 2)
    assert drawn.unique(dim=0).tolist() == [[1, 0], [1, 2]]


@pytest.mark.parametrize(("late", "name"), [({"score": 0.5}, "score"), ({"bonus": 1}, "bonus")])
def test_a_metric_that_the_specs_cannot_hold_is_refused_unless_it_is_left_out(late, name):
    script = {"info": {"score": 1}, "terminated": lambda count: count == 3}
    with vecmarl.Pool(Scripted, 2, 0, env_kwargs=script) as pool:
        strict, lenient = to_torchrl(pool), to_torchrl(pool, leave_out=[name])
        strict.rollout(1)
        pool.set_attr("script", {**pool.call("script")[0], "info": late})
        with pytest.raises(ValueError, match=rf"leave_out=\['{name}'\]"):
            strict.rollout(1)
        assert ("next", "info", name) not in lenient.rollout(1).keys(True)
        assert to_torchrl(pool).rollout(1)["next", "info", name].tolist() == [[[late[name]]]] * 2


def test_what_is_no_tensor_stays_with_the_pool():
    with vecmarl.Pool(lambda: Scripted(info={"word": "a"}), 1, 0) as pool:
        with pytest.warns(UserWarning, match="env.unbatched"):
            to_torchrl(pool).rollout(1)
        assert pool.unbatched[0]["info"] == {"word": "a"}


def test_a_users_names_stay_apart_from_torchrls():
    with vecmarl.Pool(lambda: Scripted(info={"done": True, "reward": 7.0}), 1, 0) as pool:
        steps = to_torchrl(pool).rollout(3)["next"]
    assert steps["info", "done"].sum() == 3 and not steps["done"].any()
    info = vecmarl.MDPInfo(spaces.Discrete(2), spaces.Discrete(2), groups={"state": ["agent_0"]})
    with pytest.raises(ValueError, match="its own 'state'"):
        to_torchrl(vecmarl.VectorizedEnvironment(info, 1))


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
