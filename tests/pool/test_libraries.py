"""The environments that researchers use, as they are."""

import functools

import gymnasium
import numpy as np
import pytest
import torch
from pettingzoo.classic import connect_four_v3, rps_v2, tictactoe_v3
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import vecmarl
from tests.helpers import assert_same, play
from tests.pool import toys
from tests.pool.support import row_of
from vecmarl.adapters.gymnasium import to_vector
from vecmarl.wrappers import Flatten

pytestmark = pytest.mark.filterwarnings("ignore:.*The reward returned by")
FORMS = {
    "as it is": lambda game: game,
    "parallel": turn_based_aec_to_parallel,
    "wrapped": lambda game: BaseParallelWrapper(turn_based_aec_to_parallel(game)),
}


@pytest.mark.parametrize("form", FORMS)
def test_tic_tac_toe_takes_one_move_a_step(form):
    with vecmarl.Pool(lambda: FORMS[form](tictactoe_v3.env()), 2, 0) as pool:
        _, info = pool.reset_all()
        returns = torch.zeros(2, 2)
        for move, cell in enumerate([0, 3, 1, 4, 2]):
            assert info["agent_mask"].tolist() == [[move % 2 == 0, move % 2 == 1]] * 2
            assert info["action_mask"][0, move % 2].sum() == 9 - move
            _, reward, absorbing, info = pool.step_all(None, torch.full((2, 2), cell))
            returns += reward
            assert not info["invalid_action"].any() and absorbing.all() == (move == 4)
        assert returns.tolist() == [[1, -1]] * 2 and info["agent_absorbing"].all()


@pytest.mark.parametrize("form", FORMS)
def test_four_rounds_of_rock_paper_scissors_are_eight_moves(form):
    with vecmarl.Pool(lambda: FORMS[form](rps_v2.env(max_cycles=4)), 1, 0) as pool:
        pool.reset_all()
        results = [pool.step_all(None, [[1, 0]]) for _ in range(8)]
    assert [bool(info["truncated"]) for *_, info in results] == [False] * 7 + [True]
    assert sum(reward for _, reward, *_ in results).tolist() == [[4, -4]]


def adversary_in_turns():
    from mpe2 import simple_adversary_v3

    return simple_adversary_v3.env(max_cycles=4)


@pytest.mark.parametrize("factory", [connect_four_v3.env, rps_v2.env, adversary_in_turns])
def test_a_turn_based_game_equals_pettingzoos_own_loop(factory):
    game = factory()
    with vecmarl.Pool(factory, 1, 0, seed=0) as pool:
        agents = pool.info.agents
        obs, info = pool.reset_all(seeds=[5])
        game.reset(seed=5)
        ours, theirs = torch.zeros(len(agents)), dict.fromkeys(agents, 0.0)
        for agent in game.agent_iter():
            seen, pay, terminated, truncated, _ = game.last()
            theirs[agent] += pay
            if terminated or truncated:
                game.step(None)
                continue
            assert info["agent_mask"][0].tolist() == [name == agent for name in agents]
            action, path = pool.sample_actions(), (0, agents.index(agent))
            group = next(name for name, team in pool.info.groups.items() if agent in team)
            if isinstance(action, dict):
                path = (0, pool.info.groups[group].index(agent))
            mine, move = (obs[group], action[group]) if isinstance(action, dict) else (obs, action)
            np.testing.assert_equal(row_of(mine, *path), seen)
            game.step(int(move[path]))
            obs, reward, absorbing, info = pool.step_all(None, action)
            ours += reward[0]
        assert absorbing | info["truncated"]
        assert ours.tolist() == pytest.approx(list(theirs.values()), rel=1e-5)


@pytest.mark.parametrize(
    "name", ["lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"], ids=["lbf", "rware"]
)
def test_gymnasium_teams_equal_direct_stepping(name):
    factory = functools.partial(gymnasium.make, name)
    direct = factory()
    with vecmarl.Pool(factory, 2, 0, seed=0, multi_agent=True) as pool:
        assert pool.info.agents == ["agent_0", "agent_1"]
        obs, _ = pool.reset_all(seeds=[1, 2])
        np.testing.assert_equal(obs[1].numpy(), np.stack(direct.reset(seed=2)[0]))
        ended = False
        while not ended:
            action = pool.sample_actions()
            obs, reward, absorbing, info = pool.step_all(None, action)
            seen, pay, terminated, truncated, _ = direct.step(tuple(action[1].tolist()))
            np.testing.assert_equal(obs[1].numpy(), np.stack(seen))
            assert reward[1].tolist() == pytest.approx(pay) and absorbing[1] == terminated
            ended = terminated or truncated
        assert absorbing[1] | info["truncated"][1]
    with vecmarl.Pool(factory, 1, 0) as pool, pytest.raises(vecmarl.EnvError, match="multi_agent"):
        play(pool, 1)


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (tictactoe_v3.env, {}),
        # Not lbforaging, whose reset avoids the cells where its last episode ended.
        (lambda: gymnasium.make("rware:rware-tiny-2ag-v2", max_steps=30), {"multi_agent": True}),
        (lambda: gymnasium.make("minigrid:MiniGrid-Fetch-5x5-N2-v0"), {"reseed": False}),
    ],
    ids=["tic-tac-toe", "rware", "minigrid"],
)
def test_they_keep_the_six_rules(factory, options):
    vecmarl.check_env(
        functools.partial(vecmarl.Pool, factory, n_workers=0, **options), max_steps=60
    )


def test_minigrids_mission_arrives_as_text():
    import minigrid  # noqa: F401

    def factory():
        return gymnasium.make("MiniGrid-Fetch-5x5-N2-v0")

    first = [factory().reset(seed=seed)[0] for seed in (1, 2)]
    with vecmarl.Pool(factory, 2, 1) as pool:
        obs, _ = pool.reset_all(seeds=[1, 2])
        assert list(obs) == ["direction", "image"]
        assert np.array_equal(obs["image"][1, 0], first[1]["image"])
        flat = Flatten(pool)
        assert [row["obs"] for row in flat.unbatched] == [{"mission": o["mission"]} for o in first]
        missions = tuple(seen["mission"] for seen in first)
        assert to_vector(pool).reset(seed=[1, 2])[0]["mission"] == missions
        told = to_vector(flat).reset(seed=[1, 2])[1]
        assert tuple(told["unbatched_obs"]["mission"]) == missions


def test_atari_loads_its_game_once_without_reseeding():
    import ale_py  # noqa: F401

    def factory():
        return gymnasium.make("ALE/Breakout-v5", max_episode_steps=6)

    direct = factory()
    with vecmarl.Pool(factory, 1, reseed=False) as pool:
        assert pool.reset_all(seeds=[3])[1]["seeds"].any()
        direct.reset(seed=3)
        for _ in range(2):
            for move in [1, 2, 2, 3, 1, 2]:
                obs, _, _, info = pool.step_all(None, [[move]])
                seen, *_, told = direct.step(move)
                assert np.array_equal(obs[0, 0], seen)
                assert info["frame_number"] == told["frame_number"]
            assert not pool.reset_all(info["truncated"])[1]["seeds"].any()
            direct.reset()


def test_without_reseeding_runs_still_repeat():
    def run(n_workers):
        with vecmarl.Pool(toys.Dice, 3, n_workers, seed=1, reseed=False) as pool:
            return play(pool, 20)

    assert_same(run(0), run(2))
    with vecmarl.Pool(toys.Counter, 2, 0, reseed=False, on_failure="truncate") as pool:
        pool.reset_all()
        assert None not in pool.call("seed")
        pool.reset_all([True, False], seeds=[7, 7])
        pool.reset_all([False, True])
        assert pool.call("seed") == [7, None]
        pool.set_attr("trouble", ["raise", None])
        pool.step_all(None, [[0], [0]])
        pool.reset_all()  # an environment that is built anew has no generator to go on with
        assert [seed is None for seed in pool.call("seed")] == [False, True]
