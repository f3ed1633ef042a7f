"""`Simulator.policy_from`: a scripted policy that is written as a rule."""

import copy
import pickle

import pytest
import torch
from predator_prey import PredatorPrey

import vecmarl
from tests.helpers import assert_same
from tests.rules.sandbox import ENGINES


def any_legal_move(config, row, random):
    """The last hunter is left with its first choice."""
    for hunter, legal in enumerate(row.legal[:-1]):
        row.order[:] = 0, 1, 2, 3, 4
        random.shuffle(row.order)
        row.move[hunter] = max(row.order, key=lambda move: legal[move])
    row.move[0] *= row.view[0, 0, 0] > 0 and not row.caught.all()


def policy_of(env):
    return env.policy_from(any_legal_move, order=vecmarl.Scratch(5, int))


def test_it_reads_obs_and_info_and_both_engines_draw_alike():
    env = PredatorPrey(40, 0, side=2)
    obs, info = env.reset_all()
    compiled, plain = (policy_of(PredatorPrey(side=2, engine=engine)) for engine in ENGINES)
    first, second = compiled(obs, info), compiled(obs, info)
    assert_same((first, second), (plain(obs, info), plain(obs, info)))
    assert info["action_mask"].gather(2, first[..., None]).all() and (first != second).any()
    assert not first[:, -1].any() and not first[obs[:, 0, 0, 0] <= 0, 0].any() and first[:, 0].any()
    twins = copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))
    third = compiled(obs, info)
    for twin in twins:
        few = twin(obs[:3].double().numpy(), {name: v[:3] for name, v in info.items()})
        assert_same(few, third[:3])


def peek(config, row, random):
    row.move[0] = row.cell[0, 0] + row.clock


def test_it_cannot_see_the_state_and_takes_no_other_observations():
    env = PredatorPrey(2, 0)
    obs, info = env.reset_all()
    with pytest.raises(TypeError, match="cannot see row.cell.*caught.*legal, move, view"):
        env.policy_from(peek)
    with pytest.raises(TypeError, match="cannot see row.clock"):
        env.policy_from(peek, cell=vecmarl.Scratch((1, 1)))
    for name, field in {"move": vecmarl.Scratch(4), "more": vecmarl.State(4)}.items():
        with pytest.raises((TypeError, ValueError), match=name):
            env.policy_from(any_legal_move, **{name: field})
    with pytest.raises(ValueError, match=r"obs must have shape \(2, 4, 7, 2\)"):
        policy_of(env)(obs.flatten(2), info)


def test_groups_that_share_their_spaces_are_read_and_written_by_group():
    options = {"task": "simple_tag", "engine": "python", "num_obstacles": 0}
    joined, apart = (vecmarl.make("mpe", 8, 0, **options, **more) for more in ({"radius": 9}, {}))
    action, by_group = (env.baselines()["scripted"](*env.reset_all()) for env in (joined, apart))
    assert_same(action, torch.cat(list(by_group.values()), 1))
