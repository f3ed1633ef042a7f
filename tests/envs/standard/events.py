"""The rules that one step of one row has reached, to show that a comparison has met them all."""

import numpy as np

from vecmarl.envs.lbf import rules as lbf
from vecmarl.envs.overcooked import rules as kitchen
from vecmarl.envs.rware import rules as rware


def _particles(config, before, after, action, reward):
    n_agents, solid = len(after.velocity), config.solid
    gaps = np.linalg.norm(after.position[:, None] - after.position, axis=2)
    touch = (gaps < config.size[:, None] + config.size) & ~np.eye(len(gaps), dtype=bool)
    agents, obstacles = solid[solid < n_agents], solid[solid >= n_agents]
    yield "agents collide", touch[np.ix_(agents, agents)]
    yield "an agent meets an obstacle", touch[np.ix_(agents, obstacles)]
    yield "top speed", np.linalg.norm(after.velocity, axis=1) > config.top_speed - 1e-9
    yield "a message", after.message
    if hunters := config.num_adversaries:
        far = np.abs(after.position[hunters:n_agents])
        yield "a catch", touch[:hunters, hunters:n_agents]
        yield "a prey near the edge", (far > 0.9) & (far < 1)
        yield "a prey outside", (far > 1) & (far < 2)
        yield "a prey far outside", far > 2.2
    if config.num_food:
        food = n_agents + config.num_obstacles
        yield "a meal", touch[hunters:n_agents, food : food + config.num_food]
        yield "a shared forest", touch[1:n_agents, food + config.num_food :].sum(0) > 1


def _foraging(config, before, after, action, reward):
    target = before.player + lbf.MOVES[action]
    has_moved = (before.player != after.player).any(1)
    is_beside = np.abs(before.player[:, None] - before.food).sum(2) == 1
    tried = (is_beside & (action == lbf.LOAD)[:, None] & (before.food_level > 0)).sum(0)
    yield "a move off the field", (target < 0) | (target >= config.field_size)
    yield "a move onto food", (target[:, None] == before.food).all(2) & (before.food_level > 0)
    yield "two want one cell", (target[:, None] == target).all(2).sum(1) * ~has_moved > 1
    yield "two on one cell", (after.player[:, None] == after.player).all(2).sum(1) > 1
    yield "food too heavy", tried * after.food_level
    yield "a penalty", reward < 0
    yield "lifted alone", (tried == 1) & (after.food_level == 0)
    yield "lifted together", (tried > 1) & (after.food_level == 0)
    yield "all food gone", not after.food_level.any()


def _warehouse(config, before, after, action, reward):
    action = action.reshape(len(action), -1)[:, 0]
    goes, has_moved = action == rware.FORWARD, (before.cell != after.cell).any(1)
    target = before.cell + rware.MOVES[before.heading]
    follows = (target[:, None] == before.cell).all(2) & goes[:, None]
    ring = np.linalg.matrix_power(follows & has_moved[:, None], len(goes))
    is_outside = ((target < 0) | (target >= before.shelf.shape)).any(1)
    ahead = before.shelf[tuple(np.where(is_outside[:, None], before.cell, target).T)]
    toggles, on_slot = action == rware.TOGGLE_LOAD, config.is_slot[tuple(before.cell.T)]
    yield "a move off the floor", goes & is_outside
    yield "two face each other", follows & follows.T
    yield "a ring that moves", ring
    yield "a load meets a shelf", goes & before.is_loaded & (ahead > 0) & ~is_outside & ~has_moved
    yield (
        "a load follows a load",
        follows & (has_moved & before.is_loaded)[:, None] & before.is_loaded,
    )
    yield "a shelf lifted", after.is_loaded > before.is_loaded
    yield "a shelf put down", after.is_loaded < before.is_loaded
    yield "no putting down in an aisle", toggles & before.is_loaded & ~on_slot
    yield "a delivery", after.deliveries > before.deliveries
    yield "two deliveries", after.deliveries > before.deliveries + 1
    yield "the second half of a reward", before.is_owed > after.is_owed
    yield "too long without a delivery", after.idle_steps == config.max_inactivity_steps


def _kitchen(config, before, after, action, reward):
    on_counter = config.tiles == kitchen.COUNTER
    wanted = before.cell + kitchen.MOVES[action]
    is_soup = [[kitchen.is_soup(item) for item in row.held] for row in (before, after)]
    is_served = np.greater(*is_soup) & (after.item == before.item).all()
    is_lit = (before.timer == kitchen.UNLIT) & (after.timer != kitchen.UNLIT)
    took_dish = (after.held == kitchen.DISH) & (before.held == kitchen.NOTHING)
    yield "two want one cell", (wanted[0] == wanted[1]).all()
    yield "two would swap", (wanted == before.cell[::-1]).all()
    yield "put on a counter", on_counter & (after.item > before.item)
    yield "taken from a counter", on_counter & (after.item < before.item)
    yield "soup on a counter", on_counter & (after.item > 0) & (after.item < kitchen.N_SOUPS)
    yield "a full pot started", is_lit & (sum(kitchen.contents(after.item)) == 3)
    yield "a pot started early", is_lit & (sum(kitchen.contents(after.item)) < 3)
    yield "a useful dish", took_dish & (after.shaped_r_by_agent > 0)
    yield "a useless dish", took_dish & (after.shaped_r_by_agent == 0)
    yield "an order served", reward
    yield "a soup that nobody ordered", is_served & (after.sparse_r_by_agent == 0)


NOTICE = {"mpe": _particles, "lbf": _foraging, "rware": _warehouse, "overcooked": _kitchen}
