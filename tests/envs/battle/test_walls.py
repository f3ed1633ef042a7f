import numpy as np
import pytest

import vecmarl
from tests.envs.battle.stages import FIRST, NORTH, SOUTH, STOP, lone, read, stage
from vecmarl.envs.battle import policies, terrain

POCKET = ["." * 24] * 3 + [".........#######........", *[".........#.............."] * 5]
POCKET += [".........#######........", *["." * 24] * 3]


def is_hurt_within(env, steps):
    points = sum(read(env, "health")[:1] + read(env, "shield")[:1])
    for _ in range(steps):
        env.step_all(None, [[STOP]])
        if sum(read(env, "health")[:1] + read(env, "shield")[:1]) < points:
            return True
    return False


def test_only_fields_with_a_wall_inside_pay_for_ways_round():
    walled = [name for name, field in terrain.FIELDS.items() if terrain.has_walls(field)]
    assert walled == ["ravine", "corridor"]


@pytest.mark.parametrize("kind", ["zergling", "zealot", "baneling"])
@pytest.mark.parametrize("goal", [None, (8, 6.5)], ids=["marching", "from the far side"])
def test_a_marine_in_a_pocket_is_reached_by_a_short_way(kind, goal):
    """The way is about 21 long. From the far side, it leads out of scan and away from the goal."""
    env = stage(lone(("marine", 11, 6.5)), lone((kind, 6.5, 6.5)), field=POCKET, goal=goal)
    assert not is_hurt_within(env, 7) and is_hurt_within(env, 9)


def test_an_ally_walks_round_to_its_target_but_not_when_told_to_walk():
    field = ["." * 12] * 4 + ["..########.."] + ["." * 12] * 4
    team, foe = lone(("zealot", 6, 3), ("zealot", 5, 3)), lone(("spine_crawler", 6, 6))
    env = stage(team, foe, field=field, action_mask=False)
    for _ in range(8):
        env.step_all(None, [[FIRST, NORTH]])
    assert read(env, "health")[2] < 300 and read(env, "y")[1] < 4


def test_a_colossus_squeezes_along_a_diagonal_passage():
    field = ["".join(".#"[abs(x - y) > 1] for x in range(20)) for y in range(19, -1, -1)]
    env = stage(lone(("marine", 2.5, 2.5)), lone(("colossus", 17.5, 17.5)), field=field)
    assert is_hurt_within(env, 30)


def maze(random, side=20):
    """Scattered walls, and two cells that are joined by a way but far apart."""
    while True:
        ground = random.random((side, side)) > 0.33
        reached = np.zeros_like(ground)
        reached[2, 2] = ground[2, 2] = True
        for _ in range(side * side):
            near = np.pad(reached, 1)
            reached |= ground & (
                near[2:, 1:-1] | near[:-2, 1:-1] | near[1:-1, 2:] | near[1:-1, :-2]
            )
        if reached[-3, -3]:
            return ground.T[::-1]


@pytest.mark.parametrize("kind", ["zergling", "zealot", "stalker", "colossus"])
def test_every_kind_finds_its_way_through_random_mazes(kind):
    random = np.random.default_rng(0)
    for _ in range(15):
        env = stage(lone(("zealot", 2.5, 2.5)), lone((kind, 17.5, 17.5)), field=maze(random))
        assert is_hurt_within(env, 70)


def test_an_enemy_with_no_way_round_waits_at_the_wall():
    field = ["....#......."] * 8
    env = stage(lone(("marine", 2, 4)), lone(("zealot", 10, 4)), field=field)
    assert not is_hurt_within(env, 10) and 5.5 <= read(env, "x")[1] < 5.8


def test_a_colossus_does_not_reach_over_a_wall_with_its_edge():
    env = stage(lone(("colossus", 16, 13.1)), lone(("spine_crawler", 3, 8)), field="ravine")
    env.step_all(None, [[SOUTH]])
    assert read(env, "y")[0] == 13.1


def test_a_colossus_that_was_stored_inside_a_wall_walks_out():
    foe = lone(("spine_crawler", 3, 8))
    env = stage(lone(("colossus", 16, 16)), foe, [("y", 0, 12.4)], field="ravine")
    env.step_all(None, [[NORTH]])
    assert read(env, "y")[0] > 13.5


def test_nobody_starts_or_ends_in_a_wall():
    team, random = dict.fromkeys(["colossus", "stalker", "zergling"], 1), np.random.default_rng(1)
    for _ in range(5):
        field = maze(random)
        field[:5, -5:] = field[-5:, :5] = True
        teams = {"allies": [(team, (2.5, 2.5))], "enemies": [(team, (17.5, 17.5))]}
        env = vecmarl.make("battle", 64, 0, field=field, start_noise=4, **teams)
        (obs, info), policy = env.reset_all(), policies.nearest(env, noise=0.5)
        for _ in range(60):
            x, y = (env.snapshot()[f"state.{axis}"].long() for axis in "xy")
            assert field[::-1].T[x, y].all()
            obs, *_, info = env.step_all(None, policy(obs, info))
