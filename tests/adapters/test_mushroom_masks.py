"""MushroomRL's own DQN and PPO, kept to legal actions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from mushroom_rl.algorithms.actor_critic import PPO
from mushroom_rl.algorithms.value import DQN, CategoricalDQN, DuelingDQN, NoisyDQN, QuantileDQN
from mushroom_rl.algorithms.value.dqn.dueling_dqn import DuelingNetwork
from mushroom_rl.approximators.parametric import TorchApproximator
from mushroom_rl.core import Core
from mushroom_rl.policy import BoltzmannTorchPolicy

import vecmarl
from tests.adapters import agents
from tests.pool.scripted import Scripted
from tests.walk import Walk
from vecmarl.adapters.mushroom import (
    MaskedEpsGreedy,
    MaskedNetwork,
    VectorCore,
    WithMasks,
    shared_info,
    to_mushroom,
)
from vecmarl.wrappers import Wrapper

TASKS = {"rideshare": {"max_steps": 25}, "battle": {"map_name": "3m"}}


class Referee(Wrapper):
    """Counts actions, and those that the simulator has flagged."""

    taken = forbidden = 0

    def step_all(self, env_mask, action):
        results = super().step_all(env_mask, action)
        flags = results[3].get("invalid_action", torch.zeros(self.number))[env_mask]
        self.taken, self.forbidden = self.taken + flags.numel(), self.forbidden + int(flags.sum())
        return results


def masked_dqn(info, epsilon=0.5, **sizes):
    torch.manual_seed(0)
    np.random.seed(0)
    n = info.action_space.n
    network = agents.fitted(MaskedNetwork, info.observation_space.shape[0], n, 2e-3)
    sizes = {"batch_size": 64, "target_update_frequency": 50, "initial_replay_size": 64, **sizes}
    network.update(n_actions=n, body=agents.Network)
    return DQN(info, MaskedEpsGreedy(epsilon), TorchApproximator, network, **sizes)


def masked_ppo(info):
    seen, n = info.observation_space.shape, info.action_space.n
    policy = BoltzmannTorchPolicy(MaskedNetwork, seen, (n,), beta=1.0, body=agents.Network)
    critic = {**agents.fitted(agents.Network, seen[0], 1), "batch_size": 64}
    return PPO(info, policy, agents.adam(1e-2), critic, 2, 64, 0.2, 0.95, ent_coeff=0.01)


def core_of(kind, learner, env):
    if kind is VectorCore:
        return VectorCore(learner(shared_info(env)), env)
    mdp = to_mushroom(env, env.info.agents[1])
    return Core(learner(mdp.info), mdp)


@pytest.mark.filterwarnings("error:the agent took")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("learner", [masked_dqn, masked_ppo])
@pytest.mark.parametrize("kind", [Core, VectorCore])
def test_no_forbidden_action_is_taken(task, learner, kind):
    referee = Referee(vecmarl.make(task, 4, 0, **TASKS[task]))
    core = core_of(kind, learner, WithMasks(referee))
    core.learn(n_steps=400, n_steps_per_fit=100, quiet=True)
    actions = {int(sample[1][0]) for sample in core.evaluate(n_episodes=2, quiet=True)}
    assert referee.taken > 400 and referee.forbidden == 0 and len(actions) > 2


@pytest.mark.parametrize("kind", [Core, VectorCore])
def test_without_masks_a_warning_names_them(kind):
    referee = Referee(vecmarl.make("rideshare", 2, 0))
    with pytest.warns(UserWarning, match="WithMasks"):
        core_of(kind, agents.dqn, referee).evaluate(n_steps=40, quiet=True)
    assert referee.forbidden


@pytest.mark.slow
def test_dqn_beats_random_legal_play_on_3m_and_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # MushroomRL pickles networks
    env = WithMasks(vecmarl.make("battle", 16, 0, map_name="3m", discount=0.9))
    agent = masked_dqn(shared_info(env), 0.2, max_replay_size=20_000)
    VectorCore(agent, env).learn(n_steps=60_000, n_steps_per_fit=48, quiet=True)
    agent.save(tmp_path / "agent.msh")
    policy = DQN.load(tmp_path / "agent.msh").policy
    policy.set_epsilon(0.0)

    def learned(obs, info):
        return policy.draw_actions(obs.flatten(0, 1).numpy()).reshape(obs.shape[:2])

    ours, chance = (vecmarl.evaluate(env, p, range(64)).returns.mean() for p in (learned, None))
    assert ours > 2 * chance > 0


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        (DuelingDQN, {}),
        (NoisyDQN, {}),
        (CategoricalDQN, {"n_atoms": 5, "v_min": 0, "v_max": 20}),
        (QuantileDQN, {"n_quantiles": 5}),
    ],
)
def test_an_agent_that_would_mask_its_features_is_refused(kind, own):
    info = shared_info(WithMasks(Walk(1, 0)))
    network = agents.fitted(MaskedNetwork, info.observation_space.shape[0], 3)
    network.update(n_actions=3, body=agents.Network, n_features=16, use_cuda=False)
    with pytest.raises(ValueError, match=kind.__name__):
        kind(info, MaskedEpsGreedy(0.1), network, batch_size=8, target_update_frequency=5, **own)


def test_a_dueling_network_can_be_the_body():
    referee = Referee(vecmarl.make("battle", 4, 0, map_name="3m"))
    env = WithMasks(referee)
    info = shared_info(env)
    network = agents.fitted(MaskedNetwork, info.observation_space.shape[0], 9)
    network.update(n_actions=9, body=DuelingNetwork, features_network=agents.Network)
    network.update(n_features=16, avg_advantage=True)
    agent = DQN(info, MaskedEpsGreedy(0.2), TorchApproximator, network, 8, 5)
    VectorCore(agent, env).learn(n_steps=900, n_steps_per_fit=60, quiet=True)
    state = env.reset_all()[0][0].numpy()
    values, legal = agent.approximator.predict(state), state[:, -9:] == 1
    assert not referee.forbidden and abs(values[legal]).max() < 100 and values[~legal].max() < -1e8


def test_the_policys_odds_are_those_of_its_draws_and_a_bare_state_is_refused():
    env = WithMasks(Walk(1, 0))
    policy, state = masked_dqn(shared_info(env)).policy, np.array([1, 1, 0, 1], np.float32)
    drawn = np.bincount(policy.draw_actions(np.tile(state, (4000, 1)))[:, 0], minlength=3) / 4000
    assert sorted(policy(state)) == [0, 0.25, 0.75] and drawn[1] == policy(state, [1]) == 0
    assert drawn == pytest.approx(policy(state), abs=0.03)
    with pytest.raises(ValueError, match="WithMasks"):
        policy.draw_action(state - 0.3)


def test_the_flags_of_several_choices_are_in_the_order_of_mushrooms_one():
    mask = {"action_mask": np.array([0, 1, 1, 0, 1], np.int8)}
    choices = spaces.MultiDiscrete([2, 3])
    with vecmarl.Pool(lambda: Scripted(done=choices, info=mask), 1, 0) as pool:
        mdp = to_mushroom(WithMasks(pool))
        mdp.reset()
        flags = mdp.step(np.array([3]))[0][-6:]
        refused = [mdp.step(np.array([n]))[3]["invalid_action"] for n in range(6)]
    assert flags.tolist() == [0, 0, 0, 1, 0, 1] == [not flag for flag in refused]


def test_the_wrapper_keeps_the_six_rules():
    vecmarl.check_env(lambda **given: WithMasks(Walk(**given)))
