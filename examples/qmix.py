"""Recurrent QMIX (Rashid et al., 2018) for one discrete action, in the manner of CleanRL.

    python examples/qmix.py battle -o map_name=protoss_5_vs_5

Each group of agents has a network of action values, and a mixer that makes the group's value of
them. Targets are double Q(lambda) returns, as in Hu et al. (2021). See docs/training.md.
"""

import copy
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import experiment
import torch
from gymnasium import spaces
from networks import Group, Recurrent, Standardized, cancels, join, state_of, state_size
from torch import Tensor, nn

from vecmarl.rollouts import Collector, Episodes, Rollout

FLAGS = {
    "steps": (2e6, "env-steps to train for"),
    "n_envs": (512, "environments, which each play an episode between updates"),
    "updates": (32, "after those episodes"),
    "batch": (32, "episodes in an update"),
    "buffer": (200_000, "the latest env-steps that are kept"),
    "favour": (0.0, "how much more often an episode with an unusual return is replayed"),
    "width": (64, "of the networks"),
    "lr": (5e-3, "at first, falling to a tenth"),
    "gamma": (0.99, "the discount"),
    "lam": (0.7, "of the returns"),
    "tau": (0.3, "how far the target networks follow in an update"),
    "epsilon": (0.05, "the least share of random actions"),
    "anneal": (0.05, "the share of the run in which epsilon falls from 1"),
    "reward_scale": (1.0, "multiplies the rewards"),
}
Episode = dict[str, Tensor]


class Mixer(nn.Module):
    """A group's value, which rises with each agent's. The global state chooses its weights."""

    def __init__(self, inputs: int, n_agents: int, width: int) -> None:
        super().__init__()
        self.first, self.hidden = Standardized(inputs, 2 * width), width // 2
        self.weights = nn.Linear(2 * width, (n_agents + 2) * self.hidden + 1)

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        sizes = [values.shape[1] * self.hidden, self.hidden, self.hidden, 1]
        inner, bias, outer, rest = self.weights(self.first(state).relu_()).split(sizes, 1)
        hidden = (values[..., None] * inner.abs().unflatten(1, (-1, self.hidden))).sum(1) + bias
        return (nn.functional.elu(hidden) * outer.abs()).sum(1) + rest[:, 0]


class Team(nn.Module):
    """For each group, its agents' network and its mixer."""

    def __init__(self, env: Any, args: Any) -> None:
        super().__init__()
        self.groups = [Group(env.info, name) for name in env.info.groups]
        self.nets, self.mixers = nn.ModuleList(), nn.ModuleList()
        for group in self.groups:
            if not isinstance(space := group.action_space, spaces.Discrete):
                raise SystemExit(f"QMIX needs one Discrete action, and {group.name} has {space}")
            self.nets.append(Recurrent(group.n_inputs, group.size, args.width, space.n, gain=0.1))
            self.mixers.append(Mixer(state_size(env.info, self.groups), group.size, args.width))
        self.first_memory = torch.zeros(len(env.info.agents), args.width)
        self.least_epsilon = args.epsilon if args.sample else 0.0

    def best(self, obs: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        return self.explore(obs, info, self.least_epsilon)

    def explore(self, obs: Any, info: Any, epsilon: float) -> tuple[Any, dict[str, Any]]:
        choices, memories = [], []
        for group, net in zip(self.groups, self.nets):
            own, memory = group.obs(obs), group.of(info["memory"]).flatten(0, 1)
            who = group.eye.repeat(len(own), 1)
            values, memory = net(own.flatten(0, 1), who, memory, [len(who)])
            if epsilon:
                explores = torch.rand_like(values[:, :1]) < epsilon
                values = torch.where(explores, torch.rand_like(values), values)
            values = values.unflatten(0, own.shape[:2])
            choices.append(greedy(values, legal_actions(group, info, own)))
            memories.append(memory.unflatten(0, own.shape[:2]))
        actions = [own + int(group.action_space.start) for group, own in zip(self.groups, choices)]
        extras = {"choices": tuple(choices), "memory": join(self.groups, memories)}
        return join(self.groups, actions, by_name=self.groups[0].acts_apart), extras

    def notice(self, episodes: list[Episode]) -> None:
        for number, (net, mixer) in enumerate(zip(self.nets, self.mixers)):
            net.notice(torch.cat([episode[f"obs{number}"] for episode in episodes]))
            mixer.first.notice(torch.cat([episode["state"] for episode in episodes]))


def legal_actions(group: Group, info: Any, obs: Tensor) -> Tensor:
    mask = group.mask(info, obs.ndim - 2)
    shape = *obs.shape[:-1], group.action_space.n
    return obs.new_ones(shape, dtype=torch.bool) if mask is None else mask


def greedy(values: Tensor, legal: Tensor) -> Tensor:
    return values.where(legal, -torch.inf).max(-1).indices


def episodes_of(team: Team, rollout: Rollout) -> list[Episode]:
    """Without padding. Each has one more step, which holds the observation after its last."""
    has_ended = (rollout.terminated | rollout.truncated).cumsum(0) > 0
    if (has_ended[:-1] & rollout.valid[1:]).any():
        raise SystemExit("QMIX needs agents who start together, and here some begin again alone")
    lengths, last = (~rollout.padding).sum(0), rollout.last
    final = (last.step == lengths[last.row] - 1).nonzero()[:, 0]
    is_kept = torch.arange(len(rollout.padding) + 1, device=lengths.device) <= lengths[:, None]
    row, step = is_kept.nonzero(as_tuple=True)
    step, ends = step.clamp(max=len(rollout.padding) - 1), (lengths + 1).cumsum(0) - 1

    def flat(values: Tensor, afterwards: Tensor | None = None) -> tuple[Tensor, ...]:
        values = values[step, row]
        if afterwards is not None:
            values[ends[last.row[final]]] = afterwards[final]
        return values.split((lengths + 1).tolist())

    state = state_of(team.groups, rollout.obs, rollout.info, 2)
    columns = {"state": flat(state, state_of(team.groups, last.obs, last.info))}
    for number, group in enumerate(team.groups):
        obs, after = group.obs(rollout.obs, 2), group.obs(last.obs)
        legal = legal_actions(group, rollout.info, obs), legal_actions(group, last.info, after)
        shared = (own := group.of(rollout.reward, 2)).mean(2, keepdim=True)
        if cancels(own, shared).all():
            raise SystemExit(f"QMIX needs teams, and the rewards within {group.name} add up to 0")
        columns |= {
            f"obs{number}": flat(obs, after),
            f"legal{number}": flat(*legal),
            f"choice{number}": flat(rollout.extras["choices"][number]),
            f"reward{number}": flat(shared[..., 0]),
            f"is_over{number}": flat(group.of(rollout.terminated, 2).all(2)),
        }
    episodes = [dict(zip(columns, parts)) for parts in zip(*columns.values())]
    return [each for each, failed in zip(episodes, rollout.failed.any(0).tolist()) if not failed]


class Replay:
    """The latest episodes."""

    def __init__(self, n_steps: int, device: torch.device) -> None:
        self.episodes: deque[Episode] = deque()
        self.totals: deque[float] = deque()
        self.room, self.device = n_steps, device

    def add(self, episodes: list[Episode]) -> None:
        self.episodes.extend(episodes)
        self.totals.extend(float(episode["reward0"][:-1].sum()) for episode in episodes)
        self.room -= sum(len(episode["state"]) for episode in episodes)
        while self.room < 0 and len(self.episodes) > 1:
            self.room += len(self.episodes.popleft()["state"])
            self.totals.popleft()

    def odds(self, favour: float) -> Tensor:
        """Where rewards are rare, even odds would fill a batch with episodes that teach nothing."""
        totals = torch.tensor(self.totals)
        return 1 + favour * (totals - totals.mean()) ** 2 / (totals.var(correction=0) + 1e-12)

    def sample(self, count: int, odds: Tensor) -> tuple[Episode, Tensor]:
        """Steps in the order of time, and `[T, B]` flags of which episodes have each step."""
        chosen = [self.episodes[i] for i in odds.multinomial(count, True).tolist()]
        chosen.sort(key=lambda episode: -len(episode["state"]))
        lengths = torch.tensor([len(episode["state"]) for episode in chosen])
        steps = torch.arange(lengths[0])[:, None]
        order = (lengths.cumsum(0) - lengths + steps)[has := steps < lengths].to(self.device)
        joined = {name: torch.cat([each[name] for each in chosen]) for name in chosen[0]}
        return {name: values.index_select(0, order) for name, values in joined.items()}, has

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": list(self.episodes)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.add([{n: v.to(self.device) for n, v in each.items()} for each in state["episodes"]])


def action_values(net: Recurrent, group: Group, obs: Tensor, has: Tensor) -> Tensor:
    sizes = (has.sum(1) * group.size).tolist()
    memory = net.identity.new_zeros(sizes[0], net.identity.shape[1])
    values, _ = net(obs.flatten(0, 1), group.eye.repeat(len(obs), 1), memory, sizes)
    return values.unflatten(0, obs.shape[:2])


def returns(reward: Tensor, is_over: Tensor, value: Tensor, has: Tensor, args: Any) -> Tensor:
    """`[T, B]` lambda-returns. An episode's extra step has its own value as its return."""
    reward, is_over, value = (
        v.new_zeros(has.shape).masked_scatter(has, v) for v in (reward, is_over, value)
    )
    discount = args.gamma * (has[1:] & ~is_over[:-1])
    known = torch.where(has[1:], reward[:-1] + discount * (1 - args.lam) * value[1:], value[:-1])
    found = [value[-1]]
    for own, weight in zip(known.flip(0), args.lam * discount.flip(0)):
        found.append(own.addcmul(weight, found[-1]))
    return torch.stack(found[::-1])


def td_loss(team: Team, target: Team, number: int, batch: Episode, has: Tensor, args: Any) -> Any:
    obs, legal, choice, reward, is_over = (
        batch[f"{name}{number}"] for name in ("obs", "legal", "choice", "reward", "is_over")
    )
    group, state = team.groups[number], batch["state"]
    values = action_values(team.nets[number], group, obs, has)
    taken = team.mixers[number](values.gather(-1, choice[..., None])[..., 0], state)
    with torch.no_grad():
        theirs = action_values(target.nets[number], group, obs, has)
        best = theirs.gather(-1, greedy(values, legal)[..., None])[..., 0]
        has, value = has.to(obs.device), target.mixers[number](best, state)
        wanted = returns(args.reward_scale * reward, is_over, value, has, args)[has]
        is_real = torch.cat([has[1:], torch.zeros_like(has[:1])])[has]
    return ((taken - wanted) ** 2 * is_real).sum() / is_real.sum()


def update(team: Team, target: Team, optimizer: Any, sample: Any, args: Any) -> Tensor:
    batch, has = sample
    loss = sum(td_loss(team, target, n, batch, has, args) for n in range(len(team.groups)))
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(team.parameters(), 10.0, foreach=True)
    optimizer.step()
    for theirs, ours in zip(target.state_dict().values(), team.state_dict().values()):
        theirs.lerp_(ours, args.tau)
    return loss.detach()


def main(arguments: list[str] | None = None) -> Episodes:
    args = experiment.parse_args(__doc__, arguments, **FLAGS)
    args.out = args.out or Path("runs", f"{args.name}-qmix-{args.seed}")
    with experiment.with_vectors(experiment.make(args)) as env:
        team = Team(env, args).to(env.info.device)
        target, replay = copy.deepcopy(team), Replay(args.buffer, env.info.device)
        optimizer = torch.optim.Adam(team.parameters(), fused=True)
        collector = Collector(env, memory=team.first_memory)
        parts = {"target": target, "optimizer": optimizer, "replay": replay, "collector": collector}
        run = experiment.Run(args, env, team, **parts)
        while run.left:
            epsilon = max(args.epsilon, 1 - (1 - run.left) / max(args.anneal, 1e-9))
            rollout = collector.episodes(partial(team.explore, epsilon=epsilon), max_steps=10_000)
            losses = {"epsilon": epsilon}
            if episodes := episodes_of(team, rollout):
                replay.add(episodes)
                team.notice(episodes)
                if not run.steps:
                    target.load_state_dict(team.state_dict())
                optimizer.param_groups[0]["lr"] = args.lr * max(run.left, 0.1)
                odds = replay.odds(args.favour)
                for _ in range(args.updates):
                    sample = replay.sample(args.batch, odds)
                    losses["loss"] = update(team, target, optimizer, sample, args)
            run.record(rollout, losses)
        return run.finish()


if __name__ == "__main__":
    experiment.tune_torch()
    main()
