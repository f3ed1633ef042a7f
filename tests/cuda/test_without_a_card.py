"""The CUDA path as far as it goes on `stand_in`."""

import sys
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import vecmarl
from tests.cuda import comparisons
from tests.cuda.comparisons import CASES
from tests.helpers import assert_same
from vecmarl.core.simulator import choose_engine

stand_in = pytest.importorskip("tests.cuda.stand_in")
pytestmark = pytest.mark.skipif(stand_in.has_real_driver(), reason="`make gpu` tests a real card")
QUICK = ["predator_prey-defaults", "three_actions"]
CUDA = torch.device("cuda")


def each(labels):
    marked = [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in labels]
    return pytest.mark.parametrize("label", marked)


@pytest.fixture
def card(monkeypatch, tmp_path):
    return stand_in.install(monkeypatch, tmp_path)


@each(CASES)
def test_ptxas_accepts_the_kernels_and_their_launches_equal_the_cpu(card, label):
    comparisons.same_as_the_cpu(CASES[label], card.hosting(CASES[label]), assert_same, n_envs=37)


class NoOperations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments, keywords=None):
        assert operation.is_view, f"{operation} is a launch, an allocation or a sync"
        return operation(*arguments, **keywords or {})


@each(CASES)
def test_each_call_is_one_launch_and_nothing_else(card, label):
    env = card.hosting(CASES[label])(3, seed=None, copy=False, validate=False)
    mask = torch.tensor([True, False, True])
    env.reset_all()
    env.step_all(None, env.sample_actions())
    card.launches = 0
    with NoOperations(), mock.patch.object(torch.Tensor, "numpy", None):
        env.reset_all(env.step_all(mask, env.sample_actions())[2])
    assert (card.launches, card.syncs) == (3, 0)


def test_a_reset_may_be_masked_by_the_flag_that_it_clears(card):
    env = card.hosting(CASES[QUICK[0]])(3, copy=False, max_steps=1)
    env.reset_all()
    cut = env.step_all([True, False, True], env.sample_actions())[3]["truncated"]
    env.reset_all(cut)
    assert env.snapshot()["episode"].tolist() == [1, 0, 1] and not cut.any()


def test_a_wrong_index_is_reported(card, capsys):
    comparisons.a_wrong_index_is_reported(card.hosting(CASES["everything"]))
    assert capsys.readouterr().out.count("a rule has raised") == 1  # for a graph's sake


@each([QUICK[0], "urban_uav-alone"])
def test_bad_input_changes_nothing(card, label):
    make = card.hosting(CASES[label])
    comparisons.bad_input_changes_nothing(make)


def roots(config, row, random):
    row.reward[0] = np.sqrt(np.float32(row.values[0])) + np.fmod(random.uniform(), 0.1)
    row.values[1] %= np.float32(0.3)


def test_roots_and_remainders_are_not_approximated(card):
    rules = vecmarl.Rules(roots, roots, comparisons.look)
    card.hosting(type("Roots", (comparisons.Everything,), {"rules": rules}))(1)
    (code,) = card.texts
    assert b"sqrt.rn.f32" in code and b"sqrt.approx" not in code
    assert b"testp.infinite" not in code, "the backend's own remainder, which rounds its quotient"


def test_a_sample_that_serves_again_is_no_inference_tensor(card):
    env = card.hosting(CASES[QUICK[0]])(2, copy=False)
    with torch.inference_mode():
        env.sample_actions()
    assert not env.sample_actions().is_inference()


def test_the_ptx_is_cached(card, monkeypatch):
    make = card.hosting(CASES[QUICK[0]])
    make(2)
    monkeypatch.setattr(stand_in.ptx, "assemble", None)
    monkeypatch.setattr(stand_in.ptx, "compile_rule", None)
    assert make(70, alertness=0.1).reset_all()[0].any()


def test_the_device_is_enough_to_choose_an_engine():
    assert choose_engine("auto", CUDA, has_tensor_code=False) == "fused"
    assert choose_engine("auto", CUDA, has_tensor_code=True) == "torch"


def test_a_missing_extra_gives_the_install_command(card, monkeypatch):
    monkeypatch.delitem(sys.modules, "vecmarl.core.kernels.cuda")
    monkeypatch.delattr(vecmarl.core.kernels, "cuda")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(ImportError, match=r"pip install 'vecmarl\[cuda\]'"):
        card.hosting(CASES[QUICK[0]])()
