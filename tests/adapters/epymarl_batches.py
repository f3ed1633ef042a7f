"""Run by test_smac.py: EPyMARL's episode runner over `to_smac`, beside the example's runner."""

import sys
from functools import partial
from types import SimpleNamespace

import epymarl_runner
import torch

import vecmarl
from tests.envs.standard.originals import ORIGINALS
from vecmarl.adapters.smac import to_smac

epymarl_runner.install(sys.argv[1])
import envs  # noqa: E402
from components.transforms import OneHot  # noqa: E402
from runners.episode_runner import EpisodeRunner  # noqa: E402

OPTIONS = {"map_name": "terran_5_vs_5", "episode_limit": 30, "continuing_episode": True}


class FiveResults:
    """EPyMARL's own wrapper of SMAC does the same."""

    def __init__(self, row, **_):
        self.smac = to_smac(vecmarl.make("battle", 1, 0, first_env=row, **OPTIONS))

    def __getattr__(self, name):
        return getattr(self.smac, name)

    def step(self, actions):
        reward, terminated, info = self.smac.step(actions)
        return None, reward, terminated, False, info


class Charge:
    """A controller that takes the last legal attack, or walks east."""

    action_selector = None

    def init_hidden(self, batch_size):
        pass

    def select_actions(self, batch, t_ep, t_env, bs=slice(None), test_mode=False):
        return (
            batch["avail_actions"][bs, t_ep] * torch.tensor([1, 2, 3, 3, 4, 3, 5, 6, 7, 8, 9])
        ).argmax(2)


class ByView(Charge):
    """One whose actions follow from the step and the observation."""

    def select_actions(self, batch, t_ep, t_env, bs=slice(None), test_mode=False):
        return (batch["obs"][bs, t_ep].sum(2).long() + t_ep * t_ep // 3) % batch[
            "avail_actions"
        ].shape[3]


def run(kind, batch_size, env="ours", controller=Charge, prepare=id, **env_args):
    fixed = {"env": env, "common_reward": True, "reward_scalarisation": "sum", "device": "cpu"}
    fixed |= {"runner_log_interval": 1, "test_nepisode": 1, "render": False}
    logged = {}
    logger = SimpleNamespace(log_stat=lambda name, value, _: logged.update({name: value}))
    runner = kind(SimpleNamespace(batch_size_run=batch_size, env_args=env_args, **fixed), logger)
    sizes, own = runner.get_env_info(), {"group": "agents"}
    scheme = {
        "state": {"vshape": sizes["state_shape"]},
        "obs": {"vshape": sizes["obs_shape"], **own},
        "actions": {"vshape": (1,), "dtype": torch.long, **own},
        "avail_actions": {"vshape": (sizes["n_actions"],), "dtype": torch.int, **own},
        "terminated": {"vshape": (1,), "dtype": torch.uint8},
        "reward": {"vshape": (1,)},
    }
    one_hot = {"actions": ("actions_onehot", [OneHot(sizes["n_actions"])])}
    runner.setup(scheme, {"agents": sizes["n_agents"]}, one_hot, controller())
    prepare(runner)
    return runner.run().data.transition_data, runner.t_env, logged


envs.REGISTRY["ours"] = FiveResults
ENV_ARGS = {"seed": 0, "map_name": "terran_5_vs_5", "time_limit": 30, "continuing_episode": True}
ours, steps, logged = run(epymarl_runner.BatchRunner, 16, **ENV_ARGS)
theirs = [run(EpisodeRunner, 1, row=row) for row in range(16)]
for name, values in ours.items():
    torch.testing.assert_close(values, torch.cat([data[name] for data, *_ in theirs]), msg=name)
assert steps == sum(count for _, count, _ in theirs) and 0 < ours["terminated"].sum() < 16
for name in ("return_mean", "ep_length_mean", "battle_won_mean", "episode_limit_mean"):
    assert abs(logged[name] - sum(each.get(name, 0) for *_, each in theirs) / 16) < 1e-4, name

others = {"continuing_episode": False, "state_last_action": False, "reward_sparse": True}
others["reward_scale"] = False
other, *_ = run(epymarl_runner.BatchRunner, 16, **ENV_ARGS | others)
assert torch.equal(other["state"], ours["state"][..., : -5 * 11])
assert ours["state"][:, 1, -5 * 11 :].sum(1).tolist() == [5] * 16  # one last action for each ally
assert other["terminated"].sum() == 16 and set(other["reward"].unique().tolist()) <= {-1, 0, 1}


def start_as_ours(family, task, row, runner):
    """Gymma's own original begins where that row of ours does."""
    ours, original = vecmarl.make(family, 1, 0, first_env=row, task=task), ORIGINALS[family]
    ours.reset_all()
    env = runner.env._env.unwrapped
    reset = env.reset

    def reset_to_ours(**given):
        reset(**given)
        original.load(env, *ours.inspect_row())
        return original.observe(env), {}

    env.reset = reset_to_ours


for family, key in (
    ("lbf", "lbforaging:Foraging-5x5-3p-1f-v3"),
    ("rware", "rware:rware-tiny-2ag-v2"),
):
    given = {"key": key, "time_limit": 40, "pretrained_wrapper": None, "seed": 0}
    ours, *_ = run(epymarl_runner.BatchRunner, 8, "gymma", ByView, **given)
    starts = [partial(start_as_ours, family, key.partition(":")[2], row) for row in range(8)]
    theirs = [run(EpisodeRunner, 1, "gymma", ByView, start, **given)[0] for start in starts]
    for name, values in ours.items():
        torch.testing.assert_close(values, torch.cat([data[name] for data in theirs]), msg=name)
    assert ours["terminated"].sum() == 8 and (family == "rware" or ours["reward"].any())
print("equal")
