"""`Collector` and `advantages`, held to loops over one agent and one step at a time."""

import itertools

import pytest
import torch
from gymnasium import spaces

import vecmarl
from tests.helpers import assert_same, rows
from tests.rollouts.toys import WITH_MISHAPS, critic, fragile_cartpoles
from tests.walk import Walk
from vecmarl.core.trees import map_leaves
from vecmarl.rollouts import Collector, advantages

each_source = pytest.mark.parametrize("source", WITH_MISHAPS)


def plain_loop(env, n_steps):
    """For each step, `(obs, info, action)` before it and the results of `step_all`."""
    steps, (obs, info) = [], env.reset_all()
    for _ in range(n_steps):
        before = map_leaves(torch.clone, (obs, info, env.sample_actions()))
        steps.append((*before, *map_leaves(torch.clone, env.step_all(None, before[2]))))
        obs, info = env.reset_all(steps[-1][5] | steps[-1][6]["truncated"])
    return steps


def flag(info, name, *index):
    return name in info and bool(info[name][index])


def ending(step, row, agent):
    *_, absorbing, info = step
    if flag(info, "agent_truncated", row, agent) and not flag(info, "agent_absorbing", row, agent):
        return "cut"
    if absorbing[row] or flag(info, "agent_absorbing", row, agent):
        return "over"
    return "cut" if info["truncated"][row] else None


def last_seen(step, row):
    obs, info = step[3], step[6]
    if "final_obs" in info:
        own = (info["agent_absorbing"] | info["agent_truncated"])[..., None]
        obs = torch.where(own, info["final_obs"], obs)
    return rows(obs, [row])


def advantage_by_definition(steps, start, row, agent, gamma, lam):
    """The sum of the TD errors of this and the agent's later decisions, from the front."""
    team = steps[0][4].shape[1]
    total, weight = 0.0, 1.0
    for number, step in enumerate(steps[start:], start):
        value = float(critic(rows(step[0], [row]), team)[0, agent])
        if flag(step[6], "failed", row):
            return total + weight * value * (number > start)
        if number == start:
            total -= value
        elif step[1]["agent_mask"][row, agent]:
            total += weight * value - weight * lam * value
            weight *= lam
        total += weight * float(step[4][row, agent])
        weight *= gamma
        if ending(step, row, agent) == "over":
            return total
        if ending(step, row, agent) or step is steps[-1]:
            return total + weight * float(critic(last_seen(step, row), team)[0, agent])
    raise AssertionError("the last step returns")


@each_source
@pytest.mark.parametrize("n_steps", [1, 13])
def test_rollouts_hold_what_a_plain_loop_sees(source, n_steps):
    with WITH_MISHAPS[source](4) as env, WITH_MISHAPS[source](4) as twin:
        collector, steps = Collector(env, n_steps), plain_loop(twin, 39)
        rollouts = [collector.collect() for _ in range(39 // n_steps)]
    totals, lengths, episodes = torch.zeros_like(steps[0][4]), [0] * 4, []
    for number, step in enumerate(steps):
        rollout, t = rollouts[number // n_steps], number % n_steps
        obs, info, action, _, reward, absorbing, after = step
        assert_same(rows((rollout.obs, rollout.action, rollout.reward), t), (obs, action, reward))
        shown = {n: info[n] for n in ("agent_mask", "action_mask", "global_state") if n in info}
        starts = torch.tensor(lengths) == 0
        assert_same(rows(rollout.info, t), {**shown, "episode_start": starts})
        totals += reward
        for row in range(4):
            ends = [ending(step, row, agent) for agent in range(reward.shape[1])]
            assert rollout.terminated[t, row].tolist() == [end == "over" for end in ends]
            assert rollout.truncated[t, row].tolist() == [end == "cut" for end in ends]
            assert rollout.failed[t, row] == flag(after, "failed", row)
            kept = (rollout.last.step == t) & (rollout.last.row == row)
            assert kept.sum() == (any(ends) or t == n_steps - 1)
            if kept.any():
                assert_same(rows(rollout.last.obs, kept), last_seen(step, row))
            lengths[row] += 1
            if absorbing[row] or after["truncated"][row]:
                episodes += [(totals[row].tolist(), lengths[row])] * (not rollout.failed[t, row])
                totals[row], lengths[row] = 0, 0
    found = [zip(r.episodes.returns.tolist(), r.episodes.lengths.tolist()) for r in rollouts]
    assert episodes and list(itertools.chain(*found)) == episodes
    assert any(rollout.failed.any() for rollout in rollouts) == (source == "fragile")


@each_source
@pytest.mark.parametrize(("gamma", "lam"), [(0.9, 0.7), (1, 1), (0.8, 0)])
def test_advantages_are_those_of_the_definition(source, gamma, lam):
    with WITH_MISHAPS[source](3) as env, WITH_MISHAPS[source](3) as twin:
        rollout, steps = Collector(env, 25).collect(), plain_loop(twin, 25)
    team = rollout.reward.shape[2]
    values = torch.stack([critic(rows(rollout.obs, t), team) for t in range(25)])
    # What is never to be read may be anything.
    values = values.masked_fill(~rollout.info["agent_mask"] & ~rollout.failed[..., None], torch.nan)
    last = critic(rollout.last.obs, team)
    last = last.masked_fill(rollout.terminated[rollout.last.step, rollout.last.row], torch.nan)
    found, targets = advantages(rollout, values, last, gamma, lam)
    expected = torch.zeros_like(found)
    for t, row, agent in rollout.valid.nonzero().tolist():
        expected[t, row, agent] = advantage_by_definition(steps, t, row, agent, gamma, lam)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close((targets - values)[rollout.valid], found[rollout.valid])


def test_a_time_limit_is_bootstrapped_and_a_teams_values_and_rewards_may_be_one_number():
    rollout = Collector(vecmarl.make("rideshare", 2, 0, max_steps=2), 3).collect()
    ones, tens = torch.ones(3, 2, 1), torch.full((4, 1), 10.0)
    _, targets = advantages(rollout, 0 * ones, tens, gamma=0.5, lam=1, reward=ones)
    assert targets[:, 0, 3].tolist() == [1 + 0.5 * 6, 6, 6]
    with pytest.raises(ValueError, match=r"last_values must have shape \(4, 4\)"):
        advantages(rollout, ones, tens[:2], 0.5)
    with pytest.raises(ValueError, match=r"values must have shape \(3, 2, 4\)"):
        advantages(rollout, ones[..., 0], tens, 0.5)


def test_extras_are_kept_without_gradients_and_must_keep_their_shapes():
    env, weight = Walk(3, 0), torch.ones((), requires_grad=True)
    collector = Collector(env, 5)

    def adding(extras):
        return lambda obs, info: (env.sample_actions().tolist(), extras(obs))

    rollout = collector.collect(adding(lambda obs: {"net": {"value": obs * weight}}))
    assert_same(rollout.extras, {"net": {"value": rollout.obs.float()}})
    assert not rollout.extras["net"]["value"].requires_grad
    widths = iter([2, 1])
    for extras, cause in [
        (lambda obs: {"value": obs.flatten()}, r"extras\['value'\] must have 3 rows"),
        (lambda obs: {"value": obs[:, : next(widths)]}, "the same extras"),
    ]:
        with pytest.raises(ValueError, match=cause):
            collector.collect(adding(extras))


def test_an_action_that_is_a_pair_ending_in_a_dict_is_not_taken_for_extras():
    from tests.pool.scripted import Scripted

    pair = spaces.Tuple([spaces.Discrete(2), spaces.Dict(gear=spaces.Discrete(3))])
    with vecmarl.Pool(lambda: Scripted(done=pair), 2, 0) as env:
        collector = Collector(env, 2)
        assert collector.collect(lambda *_: env.sample_actions()).extras == {}
        rollout = collector.collect(lambda obs, _: (env.sample_actions(), {"gear": obs}))
    assert list(rollout.extras) == ["gear"] and rollout.action[1]["gear"].shape == (2, 2, 1)


def test_episodes_that_others_began_or_moved_go_on_and_are_not_reported():
    env = vecmarl.make("rideshare", 3, 0, max_steps=6)
    env.reset_all([True, True, False])
    env.step_all([True, False, False], env.sample_actions())
    collector = Collector(env, 6)
    rollout = collector.collect()
    assert rollout.obs["time"][0, :, 0, 0].tolist() == [1, 0, 0]
    assert rollout.episodes.lengths.tolist() == [6, 6]
    while env.snapshot()["running"].any():
        env.step_all(None, env.sample_actions())
    rollout = collector.collect()
    assert rollout.info["episode_start"][0].all() and rollout.episodes.lengths.tolist() == [6] * 3


def test_collecting_goes_on_after_a_pool_has_raised():
    with fragile_cartpoles(4, "raise") as env:
        collector, rollouts, errors = Collector(env, 5), [], 0
        for _ in range(30):
            try:
                rollouts.append(collector.collect())
            except vecmarl.EnvError:
                errors += 1
    assert errors and not any(rollout.failed.any() for rollout in rollouts)
    returns, lengths = zip(*[(r.episodes.returns[:, 0], r.episodes.lengths) for r in rollouts])
    assert len(torch.cat(lengths)) and torch.equal(torch.cat(returns).long(), torch.cat(lengths))


def test_buffers_too_large_for_memory_are_refused():
    class Vast(Walk):
        def _observe(self, state, episode):
            vast = torch.zeros(1).expand(self.number, 10**6)
            return state["cell"][..., None], {"global_state": vast, "heat": vast}

    with pytest.raises(ValueError, match="n_steps=1,000,000,000 of 1,000 environments.*memory"):
        Collector(Walk(1000), 10**9)
    with pytest.raises(ValueError, match="n_steps=1,000,000 "):
        Collector(Vast(2), 10**6)
    with pytest.raises(ValueError, match="n_steps=100,000 "):
        extras = {"hidden": torch.zeros(1).expand(2, 10**7)}
        Collector(Walk(2), 10**5).collect(lambda obs, info: (obs[..., 0] * 0, extras))
    with pytest.raises(ValueError, match="scoring 1,000,000 seeds"):
        vecmarl.evaluate(Vast(2), None, range(10**6))


def test_an_extra_that_begins_as_an_integer_keeps_its_later_fractions():
    env, values = Walk(2, 0), iter([0, 0.75, 2])
    rollout = Collector(env, 3).collect(
        lambda *_: (env.sample_actions(), {"epsilon": torch.full([2], next(values))})
    )
    assert rollout.extras["epsilon"][:, 0].tolist() == [0, 0.75, 2]


def test_a_critic_learns_the_values_of_the_dead_that_bootstraps_read():
    """With a value for each clock and each of alive and dead, and 1 a step for six steps."""

    class Mortal(Walk):
        def _step(self, state, action, episode):
            return {}, torch.ones(self.number, 2), episode.clock == 5

        def _observe(self, state, episode):
            alive = episode.clock[:, None] < torch.tensor([2, 6])
            return episode.clock[:, None, None].expand(-1, 2, 1), {"agent_mask": alive}

    collector, table = Collector(Mortal(1), 1), torch.zeros(7, 2)
    for _ in range(36):
        rollout = collector.collect()
        clock, after = rollout.obs[0, :, 0, 0], rollout.last.obs[:, 0, 0]
        _, targets = advantages(rollout, table[clock][None], table[after], gamma=1)
        table[clock] = torch.where(rollout.has_target[0], targets[0], table[clock])
    assert table[:6].T.tolist() == [[6, 5, 4, 3, 2, 1]] * 2
