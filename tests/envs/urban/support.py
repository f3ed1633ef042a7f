"""Small worlds to test in, and the brute-force geometry that the simulator is held to."""

import math

import numpy as np
import shapely
import torch

import vecmarl
from vecmarl.envs.urban import City

ENGINES = ["fused", "torch"]
TASKS = [
    "uav_navigation",
    "coverage",
    "uav_mobile_ue",
    "uav_lidar_navigation",
    "uavmec_offloading",
    "uavmec_advanced_physics",
]
HOTSPOTS = ["hotspot_coverage", "hotspot_offloading"]
SIZE = (240, 180, 120)
GRAZE = 0.01
FIELD = City.from_boxes([], SIZE)
TOWER = City.from_boxes([[-10, -10, 10, 10, 50]], SIZE)


def make(n_envs=1, seed=0, **options):
    return vecmarl.make("urban_uav", n_envs, seed=seed, **options)


def placed(uavs, users=((100, 80, 1.5),), city=TOWER, **options):
    """One environment, reset, with everyone where they are put."""
    env = make(city=city, uav_positions=uavs, user_positions=users, **options)
    env.reset_all()
    return env


def act(env, *actions):
    """Steps every row with one action for each UAV."""
    action = torch.tensor(actions, dtype=torch.float32)
    return env.step_all(None, action.expand(env.number, -1, -1))


def hover(env, steps=1):
    for _ in range(steps):
        result = act(env, *[(0, 0, 0)] * len(env.info.agents))
    return result


def score(env, policy):
    """The mean return, and the last metrics."""
    result = vecmarl.evaluate(env, policy, range(env.number))
    truncated = result.lengths == env.info.horizon
    return result.returns.mean().item(), {**result.metrics, "truncated": truncated}


def scattered_city(seed, count=25, size=SIZE):
    """Boxes that share no edges, and overlap."""
    random = np.random.default_rng(seed)
    low = random.uniform(-0.5, 0.35, (count, 2)) * size[:2]
    high = low + random.uniform(0.005, 0.15, (count, 2)) * size[:2]
    return City.from_boxes(np.column_stack([low, high, random.uniform(1, 130, count)]), size)


def turned_blocks(seed, count=25, size=SIZE):
    """Shapely polygons at any angle, with dents and holes, which overlap; and their heights."""
    random, half, blocks = np.random.default_rng(seed), np.array(size[:2]) / 2, []
    for centre in random.uniform(-1, 1, (count, 2)) * half:
        corners = random.integers(4, 14)
        angles = (np.arange(corners) + random.random(corners) * 0.8) * 2 * np.pi / corners
        star = np.stack([np.cos(angles), np.sin(angles)], 1) * random.uniform(6, 25, (corners, 1))
        block = shapely.Polygon(centre + star, [centre + 0.4 * star] * (corners % 2))
        blocks += list(shapely.get_parts(block & shapely.box(*-half, *half)))
    return blocks, random.uniform(1, 130, len(blocks))


def first_contact(boxes, start, end, grow=0.0):
    """The float64 slab test against every box: the share of each segment before one, or inf."""
    boxes, start, end = (np.asarray(part, np.float64) for part in (boxes, start, end))
    low = np.column_stack([boxes[:, :2], np.zeros(len(boxes))]) - grow
    high = boxes[:, 2:] + grow
    origin, delta = start[..., None, :], (end - start)[..., None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        to_low, to_high = (low - origin) / delta, (high - origin) / delta
    between = (low <= origin) & (origin <= high)
    enter = np.where(delta == 0, np.where(between, 0, np.inf), np.minimum(to_low, to_high))
    leave = np.where(delta == 0, 1, np.maximum(to_low, to_high))
    enter, leave = np.maximum(enter.max(-1), 0), np.minimum(leave.min(-1), 1)
    return np.where(enter <= leave, enter, np.inf).min(-1, initial=np.inf)


def verdicts(boxes, start, end):
    """Which segments are surely clear, and which surely blocked. The rest graze a building."""
    near, deep = (first_contact(boxes, start, end, grow) for grow in (GRAZE, -GRAZE))
    return np.isinf(near), np.isfinite(deep)


def assert_sight(boxes, start, end, clear):
    surely_clear, surely_blocked = verdicts(boxes, start, end)
    clear = np.asarray(clear)
    assert clear[surely_clear].all()
    assert not clear[surely_blocked].any()
    return surely_clear.sum(), surely_blocked.sum()


def assert_lidar(boxes, position, readings, reach=60.0):
    angles = 2 * math.pi * np.arange(readings.shape[-1]) / readings.shape[-1]
    beams = reach * np.stack([np.cos(angles), np.sin(angles), 0 * angles], -1)
    start = np.asarray(position, np.float64)[..., None, :] + 0 * beams
    least, most = (first_contact(boxes, start, start + beams, g).clip(0, 1) for g in (1e-3, -1e-3))
    assert (least - 1e-5 <= readings.numpy()).all()
    assert (readings.numpy() <= most + 1e-5).all()
