"""Shared by the tests."""

from pathlib import Path

import torch

from vecmarl.core.trees import leaves, map_leaves

ROOT = Path(__file__).parent.parent
REFERENCE_DATA = ROOT.parent / "shared" / "data"


def assert_same(first, second):
    ours, theirs = dict(leaves(first)), dict(leaves(second))
    assert ours.keys() == theirs.keys()
    for path, tensor in ours.items():
        torch.testing.assert_close(tensor, theirs[path], rtol=0, atol=0, msg=f"{path} differs")


def assert_close(first, second):
    torch.testing.assert_close(dict(leaves(first)), dict(leaves(second)), rtol=2e-4, atol=5e-4)


def rows(tree, index):
    return map_leaves(lambda tensor: tensor[index], tree)


def play(env, n_steps, policy=None):
    """The results of a reset and of every step, with finished rows reset as they end."""
    obs, info = env.reset_all()
    results = [map_leaves(torch.clone, (obs, info))]
    for _ in range(n_steps):
        action = env.sample_actions() if policy is None else policy(obs, info)
        obs, reward, absorbing, info = env.step_all(None, action)
        results.append(map_leaves(torch.clone, (obs, reward, absorbing, info)))
        obs, info = env.reset_all(absorbing | info["truncated"])
    return tuple(results)


def turn(env, mask):
    result = env.step_all(mask, env.sample_actions())
    return result, env.reset_all(result[2] | result[3]["truncated"])
