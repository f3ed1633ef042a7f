"""MAPPO (Yu et al., 2022) on any registered environment, in one file, in the manner of CleanRL.

    python examples/mappo.py battle -o map_name=3m
    python examples/mappo.py predator_prey --module predator_prey

The agents of a group share an actor that sees what one agent sees, and the critic sees the global
state. A learning curve, a film and the weights go to --out. docs/training.md has the results.
"""

import argparse
import importlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

import vecmarl
from vecmarl.cli import read_option
from vecmarl.rollouts import Collector, Rollout, advantages
from vecmarl.wrappers import Flatten, Normalize, Recorder, RescaleAction, Wrapper


def parse_args(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])

    def add(flag: str, default: Any, text: str) -> None:
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")

    parser.add_argument("name", help="one of `vecmarl list`")
    option = {"action": "append", "default": [], "type": read_option, "metavar": "NAME=VALUE"}
    parser.add_argument("-o", "--option", **option, help="passed to make; may be repeated")
    parser.add_argument("--module", help="to import first, which registers your environment")
    parser.add_argument("--out", type=Path, help="the folder for the results (runs/NAME-SEED)")
    parser.add_argument("--selfish", action="store_true", help="no pooling of a group's rewards")
    add("--seed", 0, "of the episodes and the networks")
    add("--steps", 2e6, "env-steps to train for")
    add("--n-envs", 256, "environments")
    add("--n-steps", 32, "steps of each between updates")
    add("--epochs", 2, "passes over a rollout")
    add("--minibatches", 8, "in a pass")
    add("--width", 128, "of the hidden layers")
    add("--lr", 1.5e-3, "at first, falling to 0")
    add("--gamma", 0.95, "the discount")
    add("--lam", 0.9, "GAE's lambda")
    add("--clip", 0.2, "PPO's")
    add("--entropy", 0.01, "its weight at first, falling to 0")
    add("--episodes", 1000, "to evaluate on")
    return parser.parse_args(arguments)


def mlp(inputs: int, width: int, outputs: int, gain: float = 1.0) -> nn.Sequential:
    layers = [nn.Linear(*sizes) for sizes in ((inputs, width), (width, width), (width, outputs))]
    for layer, scale in zip(layers, (math.sqrt(2), math.sqrt(2), gain)):
        nn.init.orthogonal_(layer.weight, scale)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.ReLU(True), layers[1], nn.ReLU(True), layers[2])


class Errands(Wrapper):
    """Rideshare, from where each driver stands: a vector about itself, and one for each task.

    Its action picks a row of a table, which a plain network cannot learn in minutes.
    """

    ROWS, OWN, EACH = 12, 6, 12  # it considers the oldest tasks, which is nearly always all

    def __init__(self, env: Any) -> None:
        size = self.OWN + self.ROWS * self.EACH
        super().__init__(env, observation_space=spaces.Box(-math.inf, math.inf, (size,)))
        self.cell = 4 / (env.config["grid_height"] + env.config["grid_width"])

    def observation(self, obs: Any) -> Tensor:
        own, others, time = (obs[name].float() for name in ("self", "others", "time"))
        tasks = obs["tasks"][:, :, : self.ROWS].float()
        tasks = nn.functional.pad(tasks, (0, 0, 0, self.ROWS - tasks.shape[2]), value=-1)
        start, end, (accepted, riding) = (
            tasks[..., :2],
            tasks[..., 2:4],
            (tasks[..., 4:6] >= 0).unbind(-1),
        )
        listed, mine = start[..., 0] >= 0, accepted | riding

        def apart(a: Tensor, b: Tensor) -> Tensor:
            return ((a[..., 0] - b[..., 0]).abs() + (a[..., 1] - b[..., 1]).abs()) * self.cell

        goal = torch.where(riding[..., None], end, start)
        load, to_goal = mine.sum(2, keepdim=True), apart(goal, own[:, :, None])
        route = (goal * mine[..., None]).sum(2, keepdim=True) / load.clamp(min=1)[..., None]
        nearest = to_goal.masked_fill(~listed, 4).amin(2, keepdim=True)
        rivals = apart(start[..., None, :], others[:, :, None]) + 0.4 * others[
            :, :, None, :, 2:
        ].sum(-1)
        rival = nn.functional.pad(rivals, (0, 1), value=4).amin(-1) * ~mine
        detours = [(load > 0) * apart(place, route) for place in (goal, end)]
        lengths = [to_goal, to_goal - nearest, apart(start, end), rival, *detours]
        fare, age = tasks[..., 6] / 10, (time - tasks[..., 7]) / 20
        rows = torch.stack([listed, accepted, riding, to_goal == 0, *lengths, fare, age], -1)
        clock, waiting = time / self.info.horizon, (listed & ~mine).sum(2, keepdim=True) / 4
        about = [own[..., 2:] / 2, clock, (5 * clock - 4).relu(), waiting, nearest / 2]
        return torch.cat([*about, (rows * listed[..., None]).flatten(2)], 2)


class Pointer(nn.Module):
    """For `Errands`: one network scores each task that is listed, and another scores waiting."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.task, self.wait = (
            mlp(Errands.OWN + Errands.EACH, width, 1, 0.01),
            mlp(Errands.OWN, 16, 1, 0.01),
        )
        self.outputs = outputs

    def forward(self, obs: Tensor) -> Tensor:
        own, tasks = self.split(obs.flatten(0, 1))
        who, row = tasks[..., 0].nonzero(as_tuple=True)
        scored = self.task(torch.cat([own[who], tasks[who, row]], 1))[:, 0]
        scores = own.new_full((len(own), self.outputs - 1), -1e9).index_put((who, row), scored)
        return torch.cat([self.wait(own), scores], 1).unflatten(0, obs.shape[:2])

    @staticmethod
    def split(obs: Tensor) -> tuple[Tensor, Tensor]:
        return obs[..., : Errands.OWN], obs[..., Errands.OWN :].unflatten(-1, (-1, Errands.EACH))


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

    def __init__(self, inputs: int, space: spaces.Space, width: int, points: bool) -> None:
        super().__init__()
        self.space, parts = space, list(parts_of(space))
        self.branches = [n for part in parts if not is_real(part) for n in choices_of(part)[1]]
        self.n_reals = sum(math.prod(part.shape) for part in parts if is_real(part))
        outputs = sum(self.branches) + self.n_reals
        self.net = Pointer(width // 2, outputs) if points else mlp(inputs, width, outputs, 0.01)
        self.log_std = nn.Parameter(torch.full([self.n_reals], -0.7))

    def forward(
        self, obs: Tensor, mask: Any, drawn: Tensor | None, explores: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A draw, unless one is given, its log-probability, and the entropy."""
        *logits, mean = self.net(obs).split([*self.branches, self.n_reals], -1)
        if (legal := self.legal(self.space, mask, obs)).shape[-1] == sum(self.branches):
            logits = [
                x.masked_fill(~m, -1e9) for x, m in zip(logits, legal.split(self.branches, -1))
            ]
        log_ps = [x.log_softmax(-1) for x in logits]
        if drawn is None:
            noisy = [x.exp() / -torch.rand_like(x).log() if explores else x for x in log_ps]
            reals = mean + explores * self.log_std.exp() * torch.randn_like(mean)
            drawn = torch.cat([*[x.argmax(-1, keepdim=True) for x in noisy], reals], -1)
        chosen, reals = drawn.split([len(log_ps), self.n_reals], -1)
        log_p = -(((reals - mean) / self.log_std.exp()) ** 2 / 2 + self.log_std).sum(-1)
        entropy = self.log_std.sum().expand_as(log_p)
        for each, choice in zip(log_ps, chosen.long().split(1, -1)):
            log_p = log_p + each.gather(-1, choice)[..., 0]
            entropy = entropy - (each.exp() * each).sum(-1)
        return drawn, log_p, entropy

    def legal(self, space: spaces.Space, mask: Any, obs: Tensor) -> Tensor:
        """The masks of all parts, end to end. A part that has none allows everything."""
        if isinstance(mask, Tensor):
            return mask
        if isinstance(space, spaces.Dict):
            parts = [(part, (mask or {}).get(key)) for key, part in space.items()]
        elif isinstance(space, spaces.Tuple):
            parts = list(zip(space, mask or [None] * len(space)))
        else:
            count = 0 if is_real(space) else sum(choices_of(space)[1])
            return obs.new_ones(*obs.shape[:-1], count, dtype=torch.bool)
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

        return shaped(self.space)


class Team(nn.Module):
    """Where groups differ in their spaces, values are dicts by group and each has an actor."""

    def __init__(self, env: Any, width: int) -> None:
        super().__init__()
        info, self.points = env.info, isinstance(env, Errands)
        self.is_grouped = isinstance(info.observation_space, spaces.Dict)
        self.groups = info.groups if self.is_grouped else {"all": info.agents}
        order = [agent for agents in self.groups.values() for agent in agents]
        self.columns = [order.index(agent) for agent in info.agents]
        sizes = [seen.shape[0] for seen in self.by_group(info.observation_space)]
        acts = self.by_group(info.action_space)
        self.actors = nn.ModuleList(
            Actor(n, act, width, self.points) for n, act in zip(sizes, acts)
        )
        everything = sum(n * len(agents) for n, agents in zip(sizes, self.groups.values()))
        self.has_state = isinstance(info.state_space, spaces.Box)
        inputs = spaces.flatdim(info.state_space) if self.has_state else everything
        if self.points:
            inputs = len(info.agents) * (Errands.OWN + Errands.EACH)
        self.critic = mlp(inputs, width, len(info.agents))
        # The critic learns targets of mean 0 and deviation 1, whatever the task pays.
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))

    def by_group(self, values: Any) -> list[Any]:
        if not self.is_grouped:
            return [values]
        return [None if values is None else values.get(group) for group in self.groups]

    def forward(
        self, obs: Any, info: Any, drawn: Any = None, explores: bool = True
    ) -> tuple[Any, Tensor, Tensor]:
        """Each group's draws, and `[E, A]` log-probabilities and entropies."""
        masks, drawn = self.by_group(info.get("action_mask")), drawn or [None] * len(self.actors)
        given = zip(self.actors, self.by_group(obs), masks, drawn)
        drawn, *rest = zip(*[actor(*own, explores) for actor, *own in given])
        return drawn, *[torch.cat(parts, 1)[:, self.columns] for parts in rest]

    def value(self, obs: Any, info: Any) -> Tensor:
        """On the critic's own scale."""
        seen = [info["global_state"]] if self.has_state else self.by_group(obs)
        if self.points:  # sums over tasks say more than their list does
            own, tasks = Pointer.split(obs)
            seen = [own, tasks.sum(2) / 4]
        return self.critic(torch.cat([part.flatten(1).float() for part in seen], 1))

    def act(self, obs: Any, info: Any, explores: bool = True) -> tuple[Any, dict[str, Any]]:
        drawn, log_p, _ = self(obs, info, None, explores)
        actions = [actor.action(own) for actor, own in zip(self.actors, drawn)]
        action = dict(zip(self.groups, actions)) if self.is_grouped else actions[0]
        return action, {"drawn": drawn, "log_p": log_p}


def each(function: Any, values: Any) -> Any:
    if isinstance(values, dict):
        return {key: each(function, part) for key, part in values.items()}
    if isinstance(values, tuple):
        return tuple(each(function, part) for part in values)
    return function(values)


@torch.no_grad()
def estimate(team: Team, rollout: Rollout, sharing: Tensor, args: Any) -> dict[str, Any]:
    """The rollout as `[T * E, ...]` samples, with advantages and the critic's targets."""
    kept = {"obs": rollout.obs, "info": rollout.info, **rollout.extras}
    kept.update(valid=rollout.valid, has_target=rollout.has_target)
    samples = each(lambda values: values.flatten(0, 1), kept)
    (mean, deviation), last = team.moments, rollout.last
    values = team.value(samples["obs"], samples["info"]).view_as(rollout.reward) * deviation + mean
    last_values = team.value(last.obs, last.info) * deviation + mean
    shared = rollout.reward @ sharing
    reward = shared if shared.any() else rollout.reward  # a zero-sum game has nothing to share
    found = advantages(rollout, values, last_values, args.gamma, args.lam, reward=reward)
    advantage, target = (part.flatten(0, 1) for part in found)
    valid = samples["valid"]
    if valid.sum() > 1:
        advantage = (advantage - advantage[valid].mean()) / (advantage[valid].std() + 1e-8)
        learnt = target[samples["has_target"]]
        team.moments.lerp_(torch.stack([learnt.mean(), learnt.std() + 1e-4]), 0.1)
    return {**samples, "advantage": advantage, "target": (target - mean) / deviation}


def mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def update(team: Team, optimizer: Any, samples: dict[str, Any], left: float, args: Any) -> None:
    optimizer.param_groups[0]["lr"] = args.lr * left
    for _ in range(args.epochs):
        for rows in torch.randperm(len(samples["valid"])).chunk(args.minibatches):
            rows = rows.to(samples["valid"].device)
            batch = each(lambda values, rows=rows: values.index_select(0, rows), samples)
            _, log_p, entropy = team(batch["obs"], batch["info"], batch["drawn"])
            ratio, advantage = (log_p - batch["log_p"]).exp(), batch["advantage"]
            gain = torch.min(
                ratio * advantage, ratio.clamp(1 - args.clip, 1 + args.clip) * advantage
            )
            error = (team.value(batch["obs"], batch["info"]) - batch["target"]) ** 2
            gain = mean_where(batch["valid"], gain + args.entropy * left * entropy)
            optimizer.zero_grad()
            (mean_where(batch["has_target"], error) / 2 - gain).backward()
            for network in (team.actors, team.critic):
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()


def train(env: Any, team: Team, args: Any) -> list[tuple[int, float]]:
    """Returns the learning curve: env-steps, and the mean return while exploring."""
    agents, device = env.info.agents, env.info.device
    teams = [[agent] for agent in agents] if args.selfish else env.info.groups.values()
    shares = [[sum((a in t and b in t) / len(t) for t in teams) for a in agents] for b in agents]
    sharing = torch.tensor(shares, device=device)
    optimizer = torch.optim.Adam(team.parameters(), eps=1e-5, fused=True)
    # Rows set off at different times, so that a rollout holds all parts of an episode.
    env.reset_all()
    head_start = torch.randint(int(min(env.info.horizon, 100)), [env.number])
    for step in range(head_start.max()):
        env.step_all(head_start > step, env.sample_actions())

    collector, curve, size = Collector(env, args.n_steps), [], args.n_steps * env.number
    n_updates = max(1, round(args.steps / size))
    with tqdm(total=n_updates * size, unit=" steps", unit_scale=True, mininterval=1) as bar:
        for number in range(n_updates):
            rollout = collector.collect(team.act)
            samples = estimate(team, rollout, sharing, args)
            update(team, optimizer, samples, 1 - number / n_updates, args)
            if ended := rollout.episodes:
                curve.append(((number + 1) * size, float(ended.returns[ended.acted].mean())))
                bar.set_postfix({"return": curve[-1][1]}, refresh=False)
            bar.update(size)
    return curve


def draw_curve(curve: list[tuple[int, float]], title: str, path: Path) -> None:
    axes = Figure(figsize=(6, 3.5), layout="constrained").add_subplot()
    axes.plot(*zip(*curve))
    axes.set(title=title, xlabel="env-steps", ylabel="return of an agent, while exploring")
    axes.grid(alpha=0.3)
    axes.figure.savefig(path, dpi=150)


def make_env(args: Any) -> Any:
    options = dict(args.option)
    if args.name in ("urban_uav", *vecmarl.envs.urban.scenario_names()):
        options.setdefault("action_format", "discrete")  # a heading is slow to learn as a number
    env = vecmarl.make(args.name, args.n_envs, args.seed, **options)
    if args.name == "rideshare" and env.config["action_format"] == "index":
        return Errands(env)
    reals = list(filter(is_real, parts_of(env.info.action_space)))
    if reals and all(part.is_bounded() for part in reals):
        env = RescaleAction(env)
    return Normalize(Flatten(env))


def main(arguments: list[str] | None = None) -> Any:
    args, began = parse_args(arguments), time.perf_counter()
    if args.module:
        importlib.import_module(args.module)
    torch.manual_seed(args.seed)
    out = args.out or Path("runs", f"{args.name}-{args.seed}")
    with make_env(args) as env:
        out.mkdir(parents=True, exist_ok=True)
        team = Team(env, args.width).to(env.info.device)
        draw_curve(train(env, team, args), args.name, out / "curve.png")
        print(f"Trained in {time.perf_counter() - began:.0f} s.")

        def best(obs: Any, info: Any) -> Any:
            return team.act(obs, info, explores=False)

        statistics = env.state_dict() if isinstance(env, Normalize) else {}
        torch.save({"team": team.state_dict(), "statistics": statistics}, out / "weights.pt")
        print(result := vecmarl.evaluate(env, best, range(args.episodes), max_steps=10_000))
        try:
            env.render(record=True)
        except (NotImplementedError, vecmarl.EnvError) as error:
            print(f"There is no film: {str(error).splitlines()[-1]}")
        else:
            with Recorder(env, out / "film.gif") as filmed:
                vecmarl.evaluate(filmed, best, [0], max_steps=500)
    print(f"Wrote {', '.join(sorted(path.name for path in out.iterdir()))} in {out}.")
    return result


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # the odds of hopeless actions would slow a CPU down
    main()
