"""Episodes start as the originals' do, by two-sample tests."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

import vecmarl
from tests.envs.standard.cases import CASES, label
from tests.envs.standard.originals import ORIGINALS, lbforaging_1
from vecmarl.envs.mpe.tasks import TASKS
from vecmarl.envs.rware.rules import REQUESTED

N_STARTS, N_ROWS = 2000, 250
slow = pytest.mark.slow


def our_starts(family, read, **options):
    env = vecmarl.make(family, N_ROWS, 0, **options)
    return torch.cat([read(env, *env.reset_all()) for _ in range(4 * N_STARTS // N_ROWS)]).numpy()


def chance_of_the_difference(ours, theirs):
    """The least p-value, times the number of tests. Mixtures of columns test their joint law."""
    mixtures = np.random.default_rng(0).normal(size=(ours.shape[1], 20))
    ours, theirs = (np.hstack([s, (s @ mixtures).round(4)]) for s in (ours, np.float32(theirs)))
    return stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() * ours.shape[1]


@pytest.mark.parametrize(
    "task", [t if t == "simple_tag" else pytest.param(t, marks=slow) for t in TASKS]
)
def test_particles(task):
    original = ORIGINALS["mpe"].make(task)
    theirs = [original.reset(seed=seed) and original.state() for seed in range(N_STARTS)]
    ours = our_starts("mpe", lambda env, obs, info: info["global_state"], task=task)
    assert chance_of_the_difference(ours, theirs) > 0.001


def fresh_fields(original):
    """A used one keeps its players off the cells where they last stood."""
    for _ in range(N_STARTS):
        for player in original.players:
            player.position = None
        obs = original.reset()
        yield np.ravel(obs[0] if isinstance(obs[-1], dict) else obs)


def views(env, obs, info):
    return obs.flatten(1)


@pytest.mark.parametrize(
    "options",
    [CASES["lbf"][6], *(pytest.param(CASES["lbf"][n], marks=slow) for n in (0, 1, 2, 3, 4))],
    ids=label,
)
def test_foraging(options):
    original = ORIGINALS["lbf"].make(**options)
    original.seed(0)
    theirs = list(fresh_fields(original))
    assert chance_of_the_difference(our_starts("lbf", views, **options), theirs) > 0.001


@pytest.mark.parametrize("is_coop", [False, pytest.param(True, marks=slow)])
def test_v1_food_is_that_of_lbforaging_1_and_the_usual_food_is_not(is_coop):
    original = lbforaging_1(
        players=3, field_size=(10, 10), max_food=3, sight=10, force_coop=is_coop
    )
    theirs, task = list(fresh_fields(original)), f"Foraging-10x10-3p-3f{'-coop' * is_coop}-v3"
    for v1_food in (True, False):
        chance = chance_of_the_difference(
            our_starts("lbf", views, task=task, v1_food=v1_food), theirs
        )
        assert chance > 0.001 if v1_food or is_coop else chance < 1e-9


def test_the_warehouse():
    def ours(env, obs, info):
        return torch.cat([obs.flatten(1), env.snapshot()["state.shelf"].flatten(1) == REQUESTED], 1)

    def theirs(seed):
        obs, requests = original.reset(seed=seed)[0], np.zeros(original.grid_size)
        for shelf in original.request_queue:
            requests[shelf.y, shelf.x] = 1
        return np.append(spaces.flatten(original.observation_space, obs), requests)

    original = ORIGINALS["rware"].make("rware-tiny-4ag-v2")
    assert (
        chance_of_the_difference(our_starts("rware", ours), list(map(theirs, range(N_STARTS))))
        > 0.001
    )


def test_a_delivered_shelf_is_replaced_by_any_other_alike():
    options = {"layout": "xxx\nxg.", "n_agents": 1, "request_queue_size": 1}
    env = vecmarl.make("rware", N_ROWS, 0, **options)
    env.reset_all()
    state = {"shelf": [[1, 1, 1], [2, 0, 0]], "cell": [[1, 0]], "heading": [3], "is_loaded": [True]}
    saved = env.snapshot()
    for name, value in state.items():
        saved[f"state.{name}"][:] = torch.tensor(value)
    env.reset_all(state=saved)
    assert env.step_all(None, [[1]] * N_ROWS)[1].tolist() == [[1]] * N_ROWS
    counts = (env.snapshot()["state.shelf"] == REQUESTED).sum(0)
    assert counts[0].sum() == N_ROWS and stats.chisquare(counts[0].numpy()).pvalue > 0.001
