"""Results that `observe` writes straight into the caller's tensors."""

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, turn
from vecmarl.core.trees import leaves, map_leaves

CELLS = 512


def reset(config, row, random):
    row.cell = random.integers(CELLS)


def step(config, row, random):
    row.cell = (row.cell + row.move[0]) % CELLS


def observe(config, row, random):
    row.board[0, row.marked] = -1
    row.board[0, row.cell], row.marked, row.where = 1, row.cell, row.cell


def peek(config, row, random):
    row.reward[0] = row.board[0, 0]


class Marker(vecmarl.Simulator):
    rules = vecmarl.Rules(reset, step, observe)

    def fields(self, config):
        return {
            "cell": vecmarl.State((), int, 0, CELLS - 1),
            "marked": vecmarl.Scratch((), int, kept=True),
            "move": vecmarl.Action(1, int, 0, 3),
            "board": vecmarl.Observation((1, CELLS), np.float32, -1, 1, fill=-1, kept=False),
            "where": vecmarl.GlobalState((), np.float32, 0, CELLS, kept=False),
        }

    def mdp(self, config):
        return {"horizon": 9}


def rideshare(*arguments, **options):
    small = {"grid_height": 2, "grid_width": 3, "max_steps": 17}  # random drivers deliver there
    return vecmarl.make("rideshare", *arguments, **small, **options)


@pytest.mark.parametrize(
    ("make", "engine"), [(Marker, "fused"), (Marker, "python"), (rideshare, "fused")]
)
def test_held_results_never_change_and_spoiled_ones_never_show(make, engine):
    """The batch is large enough for its memory to be lent again."""
    env, in_place = (make(130, 0, engine=engine, copy=copy) for copy in (True, False))
    random, held, addresses = np.random.default_rng(0), [], []
    assert_same(env.reset_all(), in_place.reset_all())
    for number in range(60):
        mask, action = random.random(130) < random.choice([0, 0.3, 1]), env.sample_actions()
        if number % 4:
            results, expected = (each.step_all(mask, action) for each in (env, in_place))
        else:
            results, expected = (each.reset_all(mask) for each in (env, in_place))
        assert_same(results, expected)
        largest = max((tensor for _, tensor in leaves(results)), key=torch.numel)
        addresses.append(largest.data_ptr())
        if number % 7 == 0:  # only a view of it is held
            held.append((largest[5:].numpy(), largest[5:].clone().numpy()))
        else:
            map_leaves(lambda tensor: tensor.numpy().fill(1), results)
    assert all(np.array_equal(*pair) for pair in held) and len(set(addresses)) < 20


def test_an_unkept_result_shows_the_state():
    env = Marker(4, 0)
    env.reset_all()
    obs, _, _, info = env.step_all([True, False] * 2, env.sample_actions())
    cell = env.snapshot()["state.cell"]
    assert_same(obs[:, 0], torch.nn.functional.one_hot(cell, CELLS) * 2.0 - 1)
    assert_same(info["global_state"], cell.float())


def variant(*rules):
    return type("Variant", (Marker,), {"rules": vecmarl.Rules(*rules)})


def test_results_are_whole_while_another_thread_compiles(monkeypatch):
    expected = Marker(4, 0).reset_all()
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)  # torch's flag is global
    env = Marker(4, 0)
    assert_same(env.reset_all(), expected)
    monkeypatch.undo()
    assert_same(env.reset_all([False] * 4), expected)


def blur(config, row, random):
    row.where = row.cell + random.uniform()


@pytest.mark.parametrize("engine", ["fused", "python"])
def test_a_masked_out_row_keeps_its_noise_under_a_new_seed(engine):
    env = variant(reset, step, blur)(2, 0, engine=engine)
    before = env.reset_all()[1]["global_state"]
    env.seed(5)
    assert (env.reset_all([True, False])[1]["global_state"] == before).tolist() == [False, True]


def leap(config, row, random):
    row.cell = CELLS * (row.move[0] == 3)


def test_a_row_that_raised_does_not_stop_the_others():
    env = variant(reset, leap, observe)(3, 0)
    env.reset_all()
    with pytest.raises(IndexError):
        env.step_all([False, False, True], [[3]] * 3)
    assert env.step_all(None, [[0]] * 3)[3]["truncated"].tolist() == [False, False, True]
    assert env.reset_all()[0].amax((1, 2)).tolist() == [1, 1, 1]


def test_an_unkept_result_may_be_filled_with_nan():
    class Holes(Marker):
        def fields(self, config):
            holes = vecmarl.Observation((1, 2), fill=np.nan, kept=False)
            return {**super().fields(config), "holes": holes}

    assert Holes(1).reset_all()[0]["holes"].isnan().all()


def test_no_other_rule_may_use_an_unkept_result():
    peeking = variant(reset, peek, observe)
    with pytest.raises(ValueError, match="'board' has kept=False.*not step"):
        peeking()


def test_compiled_rules_run_inside_a_function_that_torch_compiles():
    traced, eager = (rideshare(64, 0) for _ in range(2))
    assert_same(traced.reset_all(), eager.reset_all())
    compiled = torch.compile(turn, backend="eager")
    assert_same(
        *[tuple(f(env, None) for _ in range(4)) for f, env in ((compiled, traced), (turn, eager))]
    )
