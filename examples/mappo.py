"""Recurrent MAPPO (Yu et al., 2022) on any registered environment, in the manner of CleanRL.

    python examples/mappo.py battle -o map_name=protoss_5_vs_5 --steps 1e7
    python examples/mappo.py predator_prey --module predator_prey

Each group of agents has an actor that sees what one agent sees, and the critic sees the global
state. See docs/training.md.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import errands
import experiment
import torch
from gymnasium import spaces
from networks import Group, Recurrent, Standardized, cancels, each, join, mlp, state_of, state_size
from torch import Tensor, nn

from vecmarl.rollouts import Collector, Episodes, Rollout, advantages
from vecmarl.wrappers import RescaleAction, Wrapper

FLAGS = {
    "steps": (2e6, "env-steps to train for"),
    "n_envs": (256, "environments"),
    "n_steps": (32, "steps of each between updates"),
    "chunk": (8, "steps that gradients flow back through"),
    "epochs": (2, "passes over a rollout"),
    "minibatches": (4, "in a pass"),
    "width": (64, "of the actors, and half of the critic's"),
    "lr": (2e-3, "at first, falling to 0"),
    "gamma": (0.99, "the discount"),
    "lam": (0.9, "GAE's lambda"),
    "clip": (0.2, "PPO's"),
    "entropy": (0.01, "its weight at first, falling to 0"),
    "bonus": ("", "an entry of info to add to the rewards, with a weight that falls to 0"),
    "selfish": (False, "no pooling of a group's rewards"),
}


def parts_of(space: spaces.Space) -> Iterator[spaces.Space]:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from parts_of(part)
    else:
        yield space


def is_real(space: spaces.Space) -> bool:
    return space.dtype.kind == "f"


def choices_of(space: spaces.Space) -> tuple[Tensor, list[int]]:
    """The least value, and the number of values, of each entry of a whole-number action."""
    if isinstance(space, spaces.Box):
        low, counts = space.low, space.high.astype(int) - space.low + 1
    elif isinstance(space, spaces.MultiBinary):
        low, counts = 0, torch.full(space.shape, 2)
    else:
        low, counts = space.start, space.nvec if hasattr(space, "nvec") else space.n
    return torch.as_tensor(low).long(), torch.as_tensor(counts).flatten().tolist()


class Actor(nn.Module):
    """One group's policy. Its draws are one vector, which `action` shapes as the space is."""

    def __init__(self, group: Group, width: int, points: bool) -> None:
        super().__init__()
        self.group, parts = group, list(parts_of(group.action_space))
        self.branches = [n for part in parts if not is_real(part) for n in choices_of(part)[1]]
        self.n_reals = sum(math.prod(part.shape) for part in parts if is_real(part))
        outputs = sum(self.branches) + self.n_reals
        sizes = group.n_inputs, group.size, width, outputs
        self.net = errands.Pointer(width, outputs) if points else Recurrent(*sizes, gain=0.01)
        self.log_std = nn.Parameter(torch.full([self.n_reals, 1], -0.7))

    def distribution(self, outputs: Tensor, legal: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each choice's logits, and the means. Samples go last, where torch is far faster."""
        logits, mean = outputs.T.contiguous().split([sum(self.branches), self.n_reals])
        return list(logits.where(legal.T.contiguous(), -1e9).split(self.branches)), mean

    def draw(self, logits: list[Tensor], mean: Tensor, explores: bool) -> Tensor:
        if not explores:
            return torch.cat([*[own.argmax(0, keepdim=True) for own in logits], mean]).T
        sums = [own.softmax(0).cumsum(0) for own in logits]
        choices = [(own <= own[-1] * torch.rand_like(own[-1])).sum(0, True) for own in sums]
        return torch.cat([*choices, mean + self.log_std.exp() * torch.randn_like(mean)]).T

    def log_p(self, logits: list[Tensor], mean: Tensor, drawn: Tensor) -> Tensor:
        chosen, reals = drawn.T.split([len(logits), self.n_reals])
        total = -(((reals - mean) / self.log_std.exp()) ** 2 / 2 + self.log_std).sum(0)
        for own, choice in zip(logits, chosen.long()):
            total = total + own.log_softmax(0).gather(0, choice[None])[0]
        return total

    def entropy(self, logits: list[Tensor]) -> Tensor:
        return self.log_std.sum() - sum((x.softmax(0) * x.log_softmax(0)).sum(0) for x in logits)

    def legal(self, space: spaces.Space, mask: Any, obs: Tensor) -> Tensor:
        """The masks of all parts, end to end. A part that has none allows everything."""
        if isinstance(space, spaces.Dict):
            parts = [(part, (mask or {}).get(key)) for key, part in space.items()]
        elif isinstance(space, spaces.Tuple):
            parts = list(zip(space, mask or [None] * len(space)))
        else:
            shape = *obs.shape[:-1], 0 if is_real(space) else sum(choices_of(space)[1])
            fits = isinstance(mask, Tensor) and mask.shape == shape
            return mask if fits else obs.new_ones(shape, dtype=torch.bool)
        return torch.cat([self.legal(*part, obs) for part in parts], -1)

    def action(self, drawn: Tensor) -> Any:
        left = list(drawn.split([len(self.branches), self.n_reals], -1))

        def shaped(space: spaces.Space) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: shaped(part) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(map(shaped, space))
            kind = int(is_real(space))
            own, left[kind] = left[kind].tensor_split([math.prod(space.shape)], -1)
            own = own.reshape(*drawn.shape[:2], *space.shape)
            return own if kind else own.long() + choices_of(space)[0].to(own.device)

        return shaped(self.group.action_space)

    def act(self, obs: Any, info: Any, explores: bool) -> list[Tensor]:
        """`[E, size, ...]` draws, their log-probabilities, and the next memory."""
        group, obs = self.group, self.group.obs(obs)
        legal = self.legal(group.action_space, group.mask(info), obs).flatten(0, 1)
        who, memory = group.eye.repeat(len(obs), 1), group.of(info["memory"]).flatten(0, 1)
        outputs, memory = self.net(obs.flatten(0, 1), who, memory, [len(who)])
        odds = self.distribution(outputs, legal)
        drawn = self.draw(*odds, explores)
        return [v.unflatten(0, obs.shape[:2]) for v in (drawn, self.log_p(*odds, drawn), memory)]


class Team(nn.Module):
    """An actor for each group, and a critic with a value for each agent."""

    def __init__(self, env: Any, args: Any) -> None:
        super().__init__()
        mdp, self.points, self.samples = env.info, isinstance(env, errands.Errands), args.sample
        self.groups = [Group(mdp, name) for name in mdp.groups]
        self.actors = nn.ModuleList(Actor(group, args.width, self.points) for group in self.groups)
        inputs = state_size(mdp, self.groups)
        if self.points:
            inputs = len(mdp.agents) * (env.OWN + env.EACH)
        self.critic = mlp(Standardized(inputs, 2 * args.width), len(mdp.agents))
        self.first_memory = torch.zeros(len(mdp.agents), args.width)
        # The critic learns targets of mean 0 and deviation 1, whatever the task pays.
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))
        teams = [[agent] for agent in mdp.agents] if args.selfish else mdp.groups.values()
        shares = [
            [sum((a in t and b in t) / len(t) for t in teams) for a in mdp.agents]
            for b in mdp.agents
        ]
        self.register_buffer("sharing", torch.tensor(shares))

    def explore(self, obs: Any, info: Any, explores: bool = True) -> tuple[Any, dict[str, Any]]:
        drawn, log_p, memory = zip(*[actor.act(obs, info, explores) for actor in self.actors])
        actions = [actor.action(own) for actor, own in zip(self.actors, drawn)]
        extras = {"drawn": drawn, "log_p": log_p, "memory": join(self.groups, memory)}
        return join(self.groups, actions, by_name=self.groups[0].acts_apart), extras

    def best(self, obs: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        return self.explore(obs, info, self.samples)

    def state(self, obs: Any, info: Any, axis: int) -> Tensor:
        if self.points:
            return errands.totals(obs).flatten(axis)
        return state_of(self.groups, obs, info, axis)

    def notice(self, rollout: Rollout) -> None:
        self.critic[0].notice(self.state(rollout.obs, rollout.info, 2))
        for actor in self.actors:
            actor.net.notice(actor.group.obs(rollout.obs, 2))


@torch.no_grad()
def estimate(team: Team, rollout: Rollout, states: Tensor, args: Any) -> tuple[Tensor, Tensor]:
    """The advantages, and the critic's targets on its own scale."""
    (mean, deviation), last = team.moments, rollout.last
    values = team.critic(states) * deviation + mean
    last_values = team.critic(team.state(last.obs, last.info, 1)) * deviation + mean
    own, shared = rollout.reward, rollout.reward @ team.sharing
    paid = torch.where(cancels(own, shared), own, shared)
    advantage, target = advantages(rollout, values, last_values, args.gamma, args.lam, reward=paid)
    spread, centre = torch.std_mean(target, correction=0)
    team.moments.lerp_(torch.stack([centre, spread + 1e-4]), 0.1)
    return advantage, (target - mean) / deviation


def mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def samples_of(team: Team, number: int, rollout: Rollout, advantage: Tensor, chunk: int) -> Any:
    """A group's samples, flat, and `[chunk, N]` places of the sequences in which an agent acts."""
    actor, group, info = team.actors[number], team.groups[number], rollout.info
    obs, valid, advantage = group.obs(rollout.obs, 2), *group.of((rollout.valid, advantage), 2)
    advantage = advantage - mean_where(valid, advantage)
    memory = group.of(info["memory"], 2)
    samples = {
        "obs": obs,
        "who": group.eye.expand(*valid.shape, -1),
        "memory": memory,
        "keeps": memory.any(-1, keepdim=True).float(),  # the collector blanks it at each start
        "legal": actor.legal(group.action_space, group.mask(info, 2), obs),
        "drawn": rollout.extras["drawn"][number],
        "log_p": rollout.extras["log_p"][number],
        "advantage": advantage / (mean_where(valid, advantage**2).sqrt() + 1e-8),
        "valid": valid,
    }
    places = torch.arange(valid.numel(), device=valid.device).view(-1, chunk, valid[0].numel())
    acts = valid.reshape(places.shape).any(1)
    return each(lambda values: values.flatten(0, 2), samples), places.transpose(0, 1)[:, acts]


def actor_loss(actor: Actor, samples: Any, places: Tensor, args: Any) -> tuple[Tensor, Tensor]:
    """PPO's clipped loss, and the entropy."""
    batch = {n: v.index_select(0, places.flatten()) for n, v in samples.items() if n != "memory"}
    memory, sizes = samples["memory"][places[0]], [places.shape[1]] * len(places)
    outputs, _ = actor.net(batch["obs"], batch["who"], memory, sizes, batch["keeps"])
    logits, mean = actor.distribution(outputs, batch["legal"])
    ratio = (actor.log_p(logits, mean, batch["drawn"]) - batch["log_p"]).exp()
    clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
    gain = torch.min(ratio * batch["advantage"], clipped * batch["advantage"])
    return -mean_where(batch["valid"], gain), mean_where(batch["valid"], actor.entropy(logits))


def update(team: Team, optimizer: Any, rollout: Rollout, left: float, args: Any) -> dict[str, Any]:
    optimizer.param_groups[0]["lr"], chunk = args.lr * left, args.chunk
    states = team.state(rollout.obs, rollout.info, 2)
    advantage, target = estimate(team, rollout, states, args)
    states, target, has_target = (v.flatten(0, 1) for v in (states, target, rollout.has_target))
    by_group = [samples_of(team, n, rollout, advantage, chunk) for n in range(len(team.groups))]

    def shuffled(count: int) -> tuple[Tensor, ...]:
        return torch.randperm(count, device=states.device).tensor_split(args.minibatches)

    for _ in range(args.epochs):
        orders = [shuffled(places.shape[1]) for _, places in by_group]
        for rows, *chosen in zip(shuffled(len(states)), *orders):
            error = (team.critic(states.index_select(0, rows)) - target[rows]) ** 2
            value_loss, policy_loss, entropy = mean_where(has_target[rows], error), 0, 0
            for actor, (samples, places), own in zip(team.actors, by_group, chosen):
                own_loss, own_entropy = actor_loss(actor, samples, places[:, own], args)
                policy_loss, entropy = policy_loss + own_loss, entropy + own_entropy
            optimizer.zero_grad()
            (value_loss / 2 + policy_loss - args.entropy * left * entropy).backward()
            for network in (*team.actors, team.critic):
                nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimizer.step()
    team.notice(rollout)
    losses = {"value_loss": value_loss, "policy_loss": policy_loss, "entropy": entropy}
    return each(Tensor.detach, losses)


class Bonus(Wrapper):
    """Adds an entry of `info`, such as Overcooked's `shaped_r_by_agent`, to the rewards."""

    def __init__(self, env: Any, entry: str) -> None:
        shapes, metrics = [(), (len(env.info.agents),)], env.info.metrics.items()
        fit = [name for name, own in metrics if own.shape in shapes and own.dtype != torch.bool]
        if entry not in fit:
            raise SystemExit(f"--bonus must name a number in info, one of {fit}")
        self.entry, self.weight = entry, 1.0
        super().__init__(env)

    def reward(self, obs: Any, reward: Tensor, info: Any) -> Tensor:
        return reward + self.weight * info[self.entry].reshape(len(reward), -1)


def prepared(env: Any, args: Any) -> Any:
    if args.name == "rideshare" and env.config["action_format"] == "index":
        return errands.Errands(env)
    reals = list(filter(is_real, parts_of(env.info.action_space)))
    is_bounded = reals and all(part.is_bounded() for part in reals)
    return experiment.with_vectors(RescaleAction(env) if is_bounded else env)


def main(arguments: list[str] | None = None) -> Episodes:
    args = experiment.parse_args(__doc__, arguments, **FLAGS)
    if args.n_steps % args.chunk:
        raise SystemExit(f"--chunk {args.chunk} must divide --n-steps {args.n_steps}")
    args.out = args.out or Path("runs", f"{args.name}-{args.seed}")
    with prepared(experiment.make(args), args) as env:
        team = Team(env, args).to(env.info.device)
        optimizer = torch.optim.Adam(team.parameters(), eps=1e-5, fused=True)
        paid = Bonus(env, args.bonus) if args.bonus else env
        collector = Collector(paid, args.n_steps, memory=team.first_memory)
        run = experiment.Run(args, env, team, optimizer=optimizer, collector=collector)
        if not run.steps:
            team.notice(Collector(env, args.n_steps).collect())
            # Rows set off at different times, so that a rollout holds all parts of an episode.
            head_start = torch.randint(int(min(env.info.horizon, 500)), [env.number])
            for step in range(head_start.max()):
                env.step_all(head_start > step, env.sample_actions())
        while run.left:
            if args.bonus:
                paid.weight = run.left
            rollout = collector.collect(team.explore)
            run.record(rollout, update(team, optimizer, rollout, run.left, args))
        return run.finish()


if __name__ == "__main__":
    experiment.tune_torch()
    main()
