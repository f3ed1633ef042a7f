import itertools
import os
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from mushroom_rl.algorithms.value import SARSA, Rainbow, SARSALambda
from mushroom_rl.core import Agent, Core, Environment
from mushroom_rl.environments import GridWorld
from mushroom_rl.policy import EpsGreedy, OrnsteinUhlenbeckPolicy, Policy
from mushroom_rl.utils.dataset import compute_episodes_length, compute_J
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.preprocessors import StandardizationPreprocessor

import vecmarl
from tests.adapters import agents
from tests.adapters.sources import SOURCES, TIME_LIMITED, cartpoles
from tests.core.test_environment import Teams
from tests.helpers import play, rows
from tests.pool.scripted import Scripted
from tests.rollouts.toys import Mission
from tests.walk import Walk
from vecmarl.adapters.mushroom import VectorCore, shared_info, to_mushroom
from vecmarl.envs.rideshare import policies

TABULAR = GridWorld(2, 2, (1, 1)).info


class Constant(Policy):
    def draw_action(self, state):
        return np.array([0])


class Collector(Agent):
    def __init__(self, info):
        super().__init__(info, Constant())
        self.fits = []

    def fit(self, dataset, **info):
        assert all(len(values) == len(dataset) for values in info.values())
        self.fits.append(dataset)


def vector_core(env, **options):
    return VectorCore(Collector(shared_info(env)), env, **options)


def stock_core(env, **options):
    mdp = to_mushroom(env, **options)
    return Core(Collector(mdp.info), mdp)


def assert_whole_trajectories(dataset):
    assert dataset[-1][5]
    for sample, following in itertools.pairwise(dataset):
        assert sample[5] or (sample[3] == following[0]).all()
        assert sample[5] or not sample[4]


def mean_return(core, n_episodes):
    return np.mean(compute_J(core.evaluate(n_episodes=n_episodes, quiet=True)))


def test_ppo_triples_its_return_on_a_pool_of_cartpoles():
    with cartpoles(16, limit=200) as env:
        core = VectorCore(agents.ppo(shared_info(env)), env)
        before = mean_return(core, 32)
        core.learn(n_steps=12 * 2048, n_steps_per_fit=2048, quiet=True)
        assert mean_return(core, 32) > 3 * before


def test_ppo_improves_clearly_on_a_uav_scenario():
    env = vecmarl.make("urban_uav", 32, 0)
    core = VectorCore(agents.ppo(shared_info(env), rate=2e-2, std=4.0), env)
    before = mean_return(core, 128)
    core.learn(n_steps=12 * 3072, n_steps_per_fit=3072, quiet=True)
    assert mean_return(core, 128) > 1.5 * before > 0


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    ("make", "name", "learner"),
    [(agents.dqn, "pairs", "driver_2"), (agents.sac, "uav", None), (agents.ppo, "pool", None)],
)
def test_mushrooms_agents_train_under_both_cores(make, name, learner, vectorized):
    with SOURCES[name](3) as env:
        mdp = env if vectorized else to_mushroom(env, learner)
        assert vectorized or isinstance(mdp, Environment)
        agent = make(shared_info(env) if vectorized else mdp.info)
        model = agent.approximator.model if make is agents.dqn else agent.policy
        before = model.get_weights().copy()
        core = (VectorCore if vectorized else Core)(agent, mdp)
        core.learn(n_steps=60, n_steps_per_fit=20 if make is agents.ppo else 1, quiet=True)
        assert np.isfinite(model.get_weights()).all() and (model.get_weights() != before).any()
        assert len(core.evaluate(n_steps=25, quiet=True)) == 25


@pytest.mark.parametrize(("n_steps", "per_fit"), [(100, 1), (203, 7), (500, 250), (90, 100)])
def test_steps_are_exact_and_datasets_hold_whole_trajectories(n_steps, per_fit):
    steps, fits = [], []
    core = vector_core(Walk(5, 0), callbacks_fit=[fits.append], callback_step=steps.extend)
    core.learn(n_steps=n_steps, n_steps_per_fit=per_fit, quiet=True)
    assert [len(dataset) for dataset in core.agent.fits] == [per_fit] * (n_steps // per_fit)
    assert len(steps) == n_steps and len(fits) == len(core.agent.fits)
    for dataset in (*fits, core.evaluate(n_steps=n_steps, quiet=True)):
        assert_whole_trajectories(dataset)
    assert core.env.snapshot()["episode"].min() > 0


@pytest.mark.parametrize("n_episodes", [1, 3, 12])
def test_exactly_the_episodes_asked_for_are_started(n_episodes):
    env = Walk(5, 0)
    dataset, info = vector_core(env).evaluate(n_episodes=n_episodes, quiet=True, get_env_info=True)
    assert int((env.snapshot()["episode"] + 1).sum()) == n_episodes
    assert len(compute_J(dataset)) == 2 * n_episodes and len(info["invalid_action"]) == len(dataset)
    assert_whole_trajectories(dataset)


def test_environments_take_turns_when_a_fit_needs_few_episodes():
    env = Walk(3, 0)
    vector_core(env).learn(n_episodes=6, n_episodes_per_fit=1, quiet=True)
    assert env.snapshot()["episode"].tolist() == [1, 1, 1]


def test_fits_by_episodes_hold_whole_ones():
    core = vector_core(SOURCES["rideshare"](4))
    core.learn(n_episodes=7, n_episodes_per_fit=3, quiet=True)
    assert [compute_episodes_length(d) for d in core.agent.fits] == [[12] * 3 * 4] * 2


@pytest.mark.parametrize("make_core", [vector_core, stock_core])
@pytest.mark.parametrize("name", TIME_LIMITED)
def test_a_time_limit_is_last_but_not_absorbing(name, make_core):
    with TIME_LIMITED[name](2) as env:
        dataset = make_core(env).evaluate(n_episodes=3, quiet=True)
    assert [sample[4:] for sample in dataset] == ([(False, False)] * 3 + [(False, True)]) * 3


@pytest.mark.parametrize("make_core", [vector_core, stock_core])
def test_initial_states_are_played_in_order_to_their_own_time_limit(make_core):
    source = vecmarl.make("rideshare", 3, 0, max_steps=6, n_drivers=1)
    source.reset_all()
    for mask in ([True, False, True], [True, False, False]):
        source.step_all(mask, source.sample_actions())
    core = make_core(vecmarl.make("rideshare", 2, max_steps=6, n_drivers=1))
    dataset = core.evaluate([rows(source.snapshot(), i) for i in range(3)], quiet=True)
    assert compute_episodes_length(dataset) == [4, 6, 5]
    assert not any(sample[4] for sample in dataset) and core.agent.mdp_info.horizon == 6


class BreaksOnItsThirdStep(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        if self.env._elapsed_steps == 2:
            raise RuntimeError("broken")
        return super().step(action)


@pytest.mark.parametrize(("make_core", "length"), [(vector_core, 2), (stock_core, 3)])
def test_a_failed_episode_ends_for_the_core(make_core, length):
    with vecmarl.Pool(BreaksOnItsThirdStep, 2, 1, on_failure="truncate") as env:
        dataset = make_core(env).evaluate(n_episodes=3, quiet=True)
    assert compute_episodes_length(dataset) == [length] * 3
    assert not any(sample[4] for sample in dataset)


class TakesTurns(Walk):
    """The second walker acts on every other step, and each step pays everyone 1."""

    def _step(self, state, action, episode):
        return state, state["cell"] * 0 + 1, episode.clock == 4

    def _observe(self, state, episode):
        acts = (episode.clock[:, None] % state["cell"].new_tensor([1, 2])) == 0
        return state["cell"][..., None], {"agent_mask": acts}


def test_rewards_add_up_between_an_agents_decisions():
    dataset = vector_core(TakesTurns(2, 0)).evaluate(n_episodes=1, quiet=True)
    assert [sample[2] for sample in dataset] == [1, 1, 1, 1, 1, 2, 2, 1]
    assert [i for i, sample in enumerate(dataset) if sample[4]] == [4, 7]


def rainbow(info):
    network = agents.fitted(agents.Network, info.observation_space.shape[0], 3)
    network.update(n_actions=3, n_features=8, use_cuda=False)
    sizes = {"batch_size": 8, "target_update_frequency": 5, "initial_replay_size": 8}
    return Rainbow(info, EpsGreedy(0.0), network, 5, 0, 9, 3, 0.5, 0.5, max_replay_size=99, **sizes)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda _: SARSALambda(TABULAR, EpsGreedy(0.0), 0.1, 0.9), "SARSALambda"),
        (lambda info: Agent(info, OrnsteinUhlenbeckPolicy(None, 1, 1, 1, np.zeros(1))), "Ornstein"),
        (rainbow, "Rainbow"),
    ],
)
def test_what_keeps_state_within_an_episode_is_refused(make, name):
    env = Walk(2, 0)
    with pytest.raises(ValueError, match=f"{name}.*to_mushroom"):
        VectorCore(make(shared_info(env)), env)


def test_sarsa_draws_the_next_action_for_each_samples_own_state():
    class Counts(EpsGreedy):
        draws = 0

        def draw_action(self, state):
            self.draws += 1
            return np.array([0])

    env = Walk(2, 0)
    agent = SARSA(TABULAR, Counts(0.0), Parameter(0.1))
    agent.add_preprocessor(lambda state: np.array([0]))
    VectorCore(agent, env).learn(n_steps=2, n_steps_per_fit=1, quiet=True)
    assert agent.policy.draws == 2 + 2  # to act, and to learn


@pytest.mark.parametrize(
    ("make_core", "name"),
    [(vector_core, "unbatched"), (vector_core, "dataset"), (stock_core, "dataset")],
)
def test_a_metric_with_a_name_that_fit_reserves_is_refused(make_core, name):
    with vecmarl.Pool(lambda: Scripted(info={name: 1}), 1, 0) as pool:
        core = make_core(pool)
        with pytest.raises(ValueError, match=f"'{name}': rename"):
            core.learn(n_steps=2, n_steps_per_fit=2, quiet=True)


def test_preprocessors_see_each_observation_once():
    core, seen = vector_core(SOURCES["rideshare"](2)), []
    core.agent.add_preprocessor(lambda state: seen.append(1) or state)
    core.agent.add_preprocessor(StandardizationPreprocessor(core.agent.mdp_info))
    core.agent.add_preprocessor(lambda state: state[:3])
    dataset = core.evaluate(n_episodes=2, quiet=True)
    assert len(seen) == 2 * 4 * 13 and dataset[0][0].shape == dataset[0][3].shape == (3,)
    assert_whole_trajectories(dataset)


@pytest.mark.parametrize("vectorized", [True, False])
def test_recording_writes_a_video(vectorized, tmp_path):
    import cv2

    env = SOURCES["rideshare"](3)
    env.set_default_env(2)
    mdp = env if vectorized else to_mushroom(env, "driver_1")
    settings = {"path": tmp_path, "tag": "run"}
    core = (VectorCore if vectorized else Core)(Collector(None), mdp, record_dictionary=settings)
    core.evaluate(n_episodes=1, render=True, record=True, quiet=True)
    video = cv2.VideoCapture(str(tmp_path / "run" / "recording.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 12


def test_others_follow_their_policy_on_raw_observations():
    def native(obs, info):
        action = policies.pooling(obs, info)
        action[:, 2] = 0
        return action

    core = stock_core(SOURCES["rideshare"](1), agent="driver_3", others=policies.pooling)
    expected = [float(step[1][0, 2]) for step in play(SOURCES["rideshare"](1), 12, native)[1:]]
    assert [sample[2] for sample in core.evaluate(n_episodes=1, quiet=True)] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_mushroom(Walk(1)), "agent='ada'.*VectorCore"),
        (lambda: to_mushroom(Walk(1), "adda"), "did you mean 'ada'"),
        (lambda: shared_info(Teams(1)), "same spaces"),
        (lambda: vector_core(Walk(1)).learn(n_steps=5), "n_steps_per_fit"),
        (lambda: vector_core(Walk(1)).evaluate(n_steps=5, n_episodes=1), "exactly one"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.skipif(
    "VECMARL_MUSHROOM2_PYTHON" not in os.environ, reason="needs VECMARL_MUSHROOM2_PYTHON"
)
def test_the_adapter_runs_under_the_cores_of_2_0(tmp_path):
    command = [os.environ["VECMARL_MUSHROOM2_PYTHON"], "-m", "tests.adapters.mushroom2", tmp_path]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert output.endswith("all passed\n")


def test_the_stock_core_is_told_of_to_mushroom():
    env = vecmarl.make("rideshare")
    with pytest.raises(TypeError, match="to_mushroom"):
        Core(Agent(shared_info(env), Policy()), env).reset()


def test_a_tasks_own_failed_drops_no_sample():
    env = Mission(8, 0)
    policy = type("Wait", (Policy,), {"draw_action": lambda *_: np.array([0])})()
    dataset = VectorCore(Agent(shared_info(env), policy), env).evaluate(n_episodes=40, quiet=True)
    assert len(dataset) == 80 and {sample[2] for sample in dataset} == {-10, 5}
