import pytest
import torch

import vecmarl
from tests.helpers import assert_same
from vecmarl.envs.battle import policies, units


def enemy_rows(obs):
    """Of terran or zerg at 5 v 5: `[E, agent, enemy, feature]`."""
    return obs[..., 4:44].unflatten(-1, (5, 8))


def follow(**options):
    """Each step's results, and those of a battle with neither option that is played alike."""
    env, plain = (
        vecmarl.make("battle", 200, 0, map_name="terran_5_vs_5", **o) for o in (options, {})
    )
    ours, theirs, policy = env.reset_all(), plain.reset_all(), policies.nearest(plain)
    for _ in range(40):
        yield ours, theirs
        action = policy(*theirs)
        ours, theirs = (each.step_all(None, action)[::3] for each in (env, plain))


@pytest.mark.parametrize("chance", [0, 0.3])
def test_a_spotter_sees_its_enemy_and_the_others_have_one_draw(chance):
    spotter, luck = torch.full((200, 5), -1), torch.full((200, 5, 5), -1)
    agents, draws, n_heirs = torch.arange(5)[:, None], [], 0
    for (obs, info), (whole, _) in follow(prob_obs_enemy=chance):
        in_sight, shown = enemy_rows(whole).any(-1), enemy_rows(obs).any(-1)
        assert_same(enemy_rows(obs), enemy_rows(whole) * shown[..., None])
        assert_same(obs[..., 44:], whole[..., 44:])
        is_void = (spotter < 0) | ~info["agent_mask"].gather(1, spotter.clamp(min=0))
        n_heirs += (is_void & (spotter >= 0) & in_sight.any(1)).sum()
        spotter = spotter.where(~is_void, in_sight.int().argmax(1).where(in_sight.any(1), -1))
        luck = luck.where(~is_void[:, None], -1).where(agents != spotter[:, None], 1)
        draws.append(shown[in_sight & (luck < 0)])
        luck = luck.where((luck >= 0) | ~in_sight, shown.long())
        assert_same(shown, in_sight & (luck == 1))
    assert n_heirs > 100 and torch.cat(draws).float().mean() == pytest.approx(chance, abs=0.03)


def test_without_the_action_mask_every_living_target_is_legal_and_the_view_is_the_same():
    env = vecmarl.make("battle", 200, 0, map_name="terran_5_vs_5")
    env.reset_all()
    heals = env.snapshot()["state.kind"][:, :5] == units.MEDIVAC
    for (obs, info), (whole, told) in follow(action_mask=False):
        assert_same((obs, info["action_mask"][..., :6]), (whole, told["action_mask"][..., :6]))
        lives, foes = info["agent_mask"], info["global_state"][:, 35:65:6] > 0
        targets = torch.where(heals[..., None], (lives & ~heals)[:, None], foes[:, None])
        assert_same(info["action_mask"][..., 6:], targets & lives[..., None])


@pytest.mark.parametrize(
    ("name", "n_actions"), [("protoss_6_vs_5", 11), ("terran_6_vs_1", 12), ("zerg_1_vs_128", 134)]
)
def test_teams_have_any_size_and_each_can_win(name, n_actions):
    env = vecmarl.make("battle", 200, 0, map_name=name)
    env.reset_all()
    kinds = env.snapshot()["state.kind"].split([int(size) for size in name.split("_")[1::2]], 1)
    assert env.info.action_space.n == n_actions
    assert all(((team != units.MEDIVAC) & (team != units.BANELING)).any(1).all() for team in kinds)


def test_smacv2_draws_its_teams_and_starts():
    env = vecmarl.make("battle", 4000, 0, map_name="terran_10_vs_11")
    env.reset_all()
    kind, x, y = (env.snapshot()[f"state.{name}"] for name in ("kind", "x", "y"))
    shares = [(kind[:, :10] == units.NAMES.index(n)).float().mean() for n in ("marine", "medivac")]
    assert shares == pytest.approx([0.45, 0.1], abs=0.01)
    assert_same(kind[:, :10], kind[:, 10:20].sort().values)
    assert (kind[:, 20] != units.MEDIVAC).all()
    is_reflected = ((32 - x[:, 10:20]).sort().values - x[:, :10].sort().values).abs().amax(1) < 1e-9
    assert 0.47 < is_reflected.float().mean() < 0.53 and x[is_reflected, :10].max() <= 15
    assert (torch.stack([x, y])[:, ~is_reflected, :10] - 16).abs().max() < 3
