"""`examples/mappo.py` on small budgets. `benchmarks/learning.py` has the full ones."""

import mappo
import pytest
import torch
from PIL import Image

import vecmarl
from tests.adapters.sources import cartpoles
from tests.adapters.test_mushroom_masks import Referee
from tests.core.test_environment import Teams
from tests.rollouts.toys import tic_tac_toe
from vecmarl import registry

OWN = {
    "teams": Teams,
    "pool": lambda n_envs, seed: cartpoles(n_envs, seed),
    "turns": lambda n_envs, seed: tic_tac_toe(n_envs),
}


@pytest.fixture(autouse=True)
def own_names(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(OWN))


def test_it_learns_to_fight_and_leaves_a_curve_a_film_and_weights(tmp_path):
    flags = f"battle -o map_name=3m --steps 6e4 --n-envs 64 --width 64 --lr 4e-3 --out {tmp_path}"
    result = mappo.main([*flags.split(), "--episodes", "64"])
    chance = vecmarl.evaluate(vecmarl.make("battle", 64, map_name="3m"), None, range(64))
    assert result.returns.mean() > 2.5 * chance.returns.mean()
    assert Image.open(tmp_path / "film.gif").n_frames > 5 and Image.open(tmp_path / "curve.png")
    assert torch.load(tmp_path / "weights.pt", weights_only=True)["statistics"]["obs.count"] > 6e4


@pytest.mark.parametrize(
    "task",
    [
        "rideshare -o max_steps=9",
        "rideshare -o max_steps=9 -o max_tasks=3 -o n_drivers=1",
        "uav_navigation -o max_steps=5 -o action_format=continuous --selfish",
        *OWN,
    ],
)
def test_it_takes_any_spaces_keeps_to_masks_and_repeats(task, tmp_path, monkeypatch):
    make, made = vecmarl.make, []
    monkeypatch.setattr(
        vecmarl, "make", lambda *a, **k: made.append(Referee(make(*a, **k))) or made[-1]
    )
    flags = f"{task} --steps 200 --n-envs 4 --n-steps 16 --episodes 6 --out {tmp_path}"
    first, second = (mappo.main(flags.split()) for _ in "ab")
    assert torch.equal(first.returns, second.returns) and first.returns.isfinite().all()
    assert made[0].forbidden == 0
