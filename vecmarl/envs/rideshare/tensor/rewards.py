"""Rideshare's rewards as tensor code. The order of the float32 operations is part of the rules."""

from typing import NamedTuple

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.envs.rideshare.columns import NOOP, WAITING
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.envs.rideshare.tasks import status_of


class Outcome(NamedTuple):
    """What each driver did in a step: `[E, A]`, and `[E, A, 2]` for the move."""

    verb: Tensor
    refused: Tensor
    picked: Tensor
    dropped: Tensor
    fare: Tensor
    move: Tensor


def driver_rewards(
    config: RideshareConfig,
    state: Tensors,
    did: Outcome,
    accepted: Tensor,
    riding: Tensor,
    now: Tensor,
) -> Tensor:
    """`state`, `accepted` and `riding` are those after the step, and `now` the clock before it."""
    held = accepted + riding
    crowded = did.refused if config.standard else held > config.pool_limit
    reward = _charge(torch.zeros_like(held, dtype=torch.float32), crowded, config.pool_limit_cost)
    reward = _charge(reward, did.verb == NOOP, config.noop_cost)
    reward = _charge(reward, did.verb == WAITING, config.accept_cost)
    if config.standard:
        reward = _charge(reward, did.picked, config.pick_cost)
        reward = _charge(reward, did.dropped, did.fare.float() + config.drop_cost)
    else:
        reward = _charge(reward, did.dropped & (did.fare > 0), did.fare.float() - config.drop_cost)
    travel = _length(config, did.move) * config.move_cost
    if config.use_variable_move_cost:
        travel = travel / ((riding if config.standard else held) + 1).float()
    reward = reward + travel
    if config.use_waiting_costs:
        status, wait = status_of(state["passengers"]), now[:, None] - state["since"]
        shared = _everyone_counts if config.standard else _last_ones_count
        reward = reward + shared(config, status, wait)[:, None]
    return reward


def _charge(total: Tensor, applies: Tensor, amount: Tensor | float) -> Tensor:
    return torch.where(applies, total + amount, total)


def _length(config: RideshareConfig, move: Tensor) -> Tensor:
    if not config.use_diagonal_travel:
        return move.abs().sum(-1).float()
    square = (move * move).sum(-1).float()
    # A vectorized float32 root may be off in its last bit. Apple's GPUs have nothing wider.
    return (square if square.is_mps else square.double()).sqrt().float()


def _everyone_counts(config: RideshareConfig, status: Tensor, wait: Tensor) -> Tensor:
    overdue = sum(
        ((status == s) & (wait >= limit)).sum(1) for s, limit in enumerate(config.wait_limit)
    )
    stranded = ((status == WAITING) & (wait >= config.long_wait_time)).sum(1)
    assert isinstance(overdue, Tensor)
    return overdue.float() * config.general_wait_cost + stranded.float() * config.long_wait_cost


def _last_ones_count(config: RideshareConfig, status: Tensor, wait: Tensor) -> Tensor:
    slots = torch.arange(status.shape[1], device=status.device)

    def last_has_waited(kind: int, limit: int) -> Tensor:
        last = torch.where(status == kind, slots, -1).amax(1, keepdim=True)
        return ((slots == last) & (wait >= limit)).any(1)

    shared = status.new_zeros(len(status), dtype=torch.float32)
    for kind, limit in enumerate(config.wait_limit):
        shared = _charge(shared, last_has_waited(kind, limit), config.general_wait_cost)
    shared = _charge(shared, last_has_waited(WAITING, config.long_wait_time), config.long_wait_cost)
    free = config.drivers * config.pool_limit - (status != NOOP).sum(1)
    return _charge(shared, (status == WAITING).sum(1) >= free, free.float() * -0.5)
