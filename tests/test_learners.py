"""The examples' learners on small budgets. `benchmarks/learning.py` has the full ones."""

import argparse
import json
import re

import experiment
import mappo
import pytest
import qmix
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vecmarl
from tests.adapters.sources import cartpoles
from tests.adapters.test_mushroom_masks import Referee
from tests.core.test_environment import Teams
from tests.learners import BOTH_SIDES, SMALL, resumes_bit_for_bit, train, weights
from tests.rollouts.toys import Comings, tic_tac_toe
from vecmarl import Action, Observation, Rules, Simulator, State, registry
from vecmarl.rollouts import Collector

each_learner = pytest.mark.parametrize("learner", [mappo, qmix], ids=["mappo", "qmix"])


def deal(config, row, random):
    row.card[0], row.card[1] = random.integers(2), random.integers(2)


def guess(config, row, random):
    row.absorbing = row.clock >= 3
    row.reward[:] = row.absorbing * (row.guess == row.card).mean()


def glimpse(config, row, random):
    for agent in range(2):
        row.seen[agent, 0] = (2 * row.card[agent] - 1) * (row.clock == 0)


class Recall(Simulator):
    """Each agent sees its card once, and is paid for naming it some steps later."""

    rules = Rules(deal, guess, glimpse)

    def fields(self, config):
        cards = {"card": State(2, int, 0, 1), "guess": Action(2, int, 0, 1)}
        return {**cards, "seen": Observation((2, 1), low=-1, high=1)}

    def mdp(self, config):
        return {"horizon": 9}


def outbid(config, row, random):
    row.reward[:], row.absorbing = row.bid - row.bid.mean(), True


def donate(config, row, random):
    row.reward[:], row.absorbing = row.bid.sum() - 2 * row.bid, True


def nothing(config, row, random):
    pass


class Contest(Simulator):
    """Zero-sum, up to rounding. Each gains by bidding 1."""

    rules = Rules(nothing, outbid, nothing)

    def fields(self, config):
        return {"bid": Action(3, int, 0, 1), "seen": Observation((3, 1))}

    def mdp(self, config):
        return {"horizon": 2}


class Commons(Contest):
    """A bid costs its maker 1, and gives 1 to each of the two others."""

    rules = Rules(nothing, donate, nothing)


OWN = {
    "contest": Contest,
    "commons": Commons,
    "comings": Comings,
    "teams": Teams,
    "pool": lambda n_envs, seed: cartpoles(n_envs, seed),
    "turns": lambda n_envs, seed: tic_tac_toe(n_envs),
    "recall": Recall,
}


@pytest.fixture(autouse=True)
def own_names(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(OWN))


def test_mappo_learns_to_fight_and_leaves_its_files(tmp_path):
    flags = "battle -o map_name=3m --steps 6e4 --n-envs 64 --lr 4e-3 --episodes 64 --evaluations 3"
    result = train(mappo, flags, tmp_path)
    chance = vecmarl.evaluate(vecmarl.make("battle", 64, map_name="3m"), None, range(64))
    assert result.returns.mean() > 2.5 * chance.returns.mean()
    assert Image.open(tmp_path / "film.gif").n_frames > 5 and Image.open(tmp_path / "curve.png")
    stored = json.loads((tmp_path / "result.json").read_text())
    assert result.summary().items() <= stored.items() and stored["flags"]["lr"] == 4e-3
    logged = EventAccumulator(str(tmp_path)).Reload().Scalars("test/return")
    curve = {point["steps"]: point["return"] for point in stored["curve"]}
    assert len(curve) == 3 and {each.step: each.value for each in logged} == pytest.approx(curve)


@pytest.mark.parametrize(
    ("learner", "flags"),
    [(mappo, "--n-steps 8 --steps 1.2e4"), (qmix, "--steps 4e3 --anneal 0.5")],
    ids=["mappo", "qmix"],
)
def test_it_learns_what_only_a_memory_can(learner, flags, tmp_path):
    flags = f"recall {flags} --n-envs 64 --width 16 --lr 1e-2 --episodes 200 --evaluations 1"
    assert train(learner, flags, tmp_path).returns.mean() > 0.95  # a guess earns 0.5


@pytest.mark.parametrize(
    ("learner", "task"),
    [
        (mappo, "rideshare -o max_steps=9"),
        (mappo, "rideshare -o max_steps=9 -o max_tasks=3 -o n_drivers=1"),
        (mappo, "uav_navigation -o max_steps=5 -o action_format=continuous --selfish"),
        (mappo, "overcooked -o horizon=9 --bonus shaped_r_by_agent --sample"),
        (mappo, "teams"),
        (mappo, "turns"),
        (mappo, "pool"),
        (qmix, "pool"),
        (qmix, "mpe -o task=simple_speaker_listener --sample"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
@pytest.mark.slow
def test_it_takes_any_spaces_keeps_to_masks_and_repeats(learner, task, tmp_path, monkeypatch):
    make, made = vecmarl.make, []
    monkeypatch.setattr(
        vecmarl, "make", lambda *a, **k: made.append(Referee(make(*a, **k))) or made[-1]
    )
    first, second = (train(learner, f"{task} {SMALL[learner]}", tmp_path) for _ in "ab")
    assert torch.equal(first.returns, second.returns) and first.returns.isfinite().all()
    assert made[0].forbidden == 0
    assert (tmp_path / "earlier-1" / "result.json").exists()


@each_learner
def test_a_resumed_run_ends_with_the_same_weights(learner, tmp_path):
    resumes_bit_for_bit(learner, BOTH_SIDES, tmp_path)


@each_learner
def test_each_side_has_a_network_of_its_own(learner, tmp_path):
    summary = train(learner, f"{BOTH_SIDES} {SMALL[learner]}", tmp_path).summary()
    heads = [values for name, values in weights(tmp_path).items() if name.endswith("head.bias")]
    assert len(heads) == 2 and all(head.any() for head in heads) and not torch.equal(*heads)
    assert len([name for name in summary if re.fullmatch("return/[a-z]+", name)]) == 2


@pytest.mark.parametrize(
    ("task", "bid"), [("contest", 1), ("commons", 1), ("commons --selfish", 0)]
)
def test_mappo_shares_rewards_unless_they_cancel_or_it_is_selfish(task, bid, tmp_path):
    train(mappo, f"{task} {SMALL[mappo]} --n-envs 32 --steps 4e3 --lr 2e-2", tmp_path)
    args = argparse.Namespace(**json.loads((tmp_path / "result.json").read_text())["flags"])
    team = mappo.Team(env := experiment.make(args), args)
    team.load_state_dict(weights(tmp_path))
    bids = Collector(env, 8, memory=team.first_memory).collect(team.explore).action
    assert (bids == bid).float().mean() > 0.9


def test_qmix_bootstraps_at_a_time_limit_and_not_at_an_end():
    """Two episodes of two steps and of one, each with its extra step, in the order of time."""
    has = torch.tensor([[1, 1], [1, 1], [1, 0]]).bool()
    reward, value = torch.tensor([[1.0, 5, 2, 0, 0], [0, 0, 4, 100, 8]])
    is_over = torch.tensor([0, 1, 0, 0, 0]).bool()
    found = qmix.returns(reward, is_over, value, has, argparse.Namespace(gamma=0.5, lam=0.25))
    assert found[0].tolist() == [1 + 0.5 * (0.75 * 4 + 0.25 * 6), 5] and found[1, 0] == 2 + 0.5 * 8


@pytest.mark.parametrize(
    ("learner", "flags", "cause"),
    [
        (mappo, "recall --epochs 0", "--epochs must be from 1"),
        (mappo, "recall --lr nan", "--lr must be from 0"),
        (mappo, "recall --chunk 10", "must divide"),
        (mappo, "overcooked --bonus truncated", "one of .*shaped_r_by_agent"),
        (qmix, "recall --tau 9", "from 0 to 1,"),
        (qmix, "contest", "add up to 0"),
        (qmix, "turns", "add up to 0"),
        (qmix, "comings", "begin again"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_what_it_cannot_learn_from_is_refused(learner, flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit) as raised:
        train(learner, f"{SMALL[learner]} {flags}", tmp_path)
    assert re.search(cause, f"{raised.value} {capsys.readouterr().err}")


def test_other_flags_are_refused_when_resuming(tmp_path):
    train(mappo, f"recall {SMALL[mappo]}", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit, match="gamma=0.99, and not 0.5"):
        train(mappo, f"recall {SMALL[mappo]} --resume --gamma 0.5", tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_mappo_learns_from_the_odds_that_it_acted_on():
    """Across resets and deaths, or its memory in training is not the one that it played with."""
    args = experiment.parse_args(mappo.__doc__, BOTH_SIDES.split(), **mappo.FLAGS)
    team = mappo.Team(env := experiment.make(args), args)
    collector = Collector(env, 16, memory=team.first_memory)
    for actor in team.actors:
        torch.nn.init.normal_(actor.net.head.weight)
    rollout = [collector.collect(team.explore) for _ in range(2)][-1]
    for number, actor in enumerate(team.actors):
        samples, places = mappo.samples_of(team, number, rollout, rollout.reward, chunk=8)
        samples["advantage"] = -torch.ones_like(samples["advantage"])
        args.clip = 0  # so the loss is the mean of max(ratio, 1)
        assert mappo.actor_loss(actor, samples, places, args)[0].item() == pytest.approx(1, 1e-5)
