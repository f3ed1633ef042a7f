"""What surrounds a learner: flags, the environment, scores, checkpoints and the files of a run."""

import argparse
import importlib
import itertools
import json
import time
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from matplotlib.figure import Figure
from networks import each
from tqdm import tqdm

import vecmarl
from vecmarl.cli import read_option
from vecmarl.rollouts import Episodes, Rollout
from vecmarl.wrappers import Flatten, Recorder

FILES = ("checkpoint.pt", "result.json", "weights.pt", "curve.png", "film.gif", "events.out.*")
MAY_CHANGE = ("out", "resume", "episodes", "module")  # when a run is resumed
SHARES = ("gamma", "lam", "tau", "epsilon", "anneal")
LEAST = {"seed": 0, "steps": 1, "width": 2}


def parse_args(
    about: str, arguments: list[str] | None, **own: tuple[Any, str]
) -> argparse.Namespace:
    """`own` are a learner's flags, each with its default and its help."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("name", help="one of `vecmarl list`")
    option = {"action": "append", "default": [], "type": read_option, "metavar": "NAME=VALUE"}
    parser.add_argument("-o", "--option", **option, help="passed to make; may be repeated")
    parser.add_argument("--module", help="to import first, which registers your environment")
    parser.add_argument("--out", type=Path, help="the folder for the results (under runs/)")
    flags = {
        "resume": (False, "go on from the folder's checkpoint, if it has one"),
        "seed": (0, "of the episodes and the networks"),
        "device": ("cpu", "of the environments and the networks"),
        "episodes": (1000, "in the last evaluation; the others have up to 256"),
        "sample": (False, "evaluate with the chance that is left in training, and not greedily"),
        "evaluations": (20, "in a run, each with a checkpoint"),
    }
    for name, (default, text) in (flags | own).items():
        flag = "--" + name.replace("_", "-")
        if default is False:
            parser.add_argument(flag, action="store_true", help=text)
        else:
            parser.add_argument(
                flag, type=type(default), default=default, help=f"{text} ({default})"
            )
    args = parser.parse_args(arguments)
    for name, value in vars(args).items():
        low, high = LEAST.get(name, int(type(value) is int)), 1 if name in SHARES else 1e18
        if type(value) in (int, float) and not low <= value <= high:
            parser.error(f"--{name.replace('_', '-')} must be from {low} to {high}, not {value}")
    return args


def fixed_flags(args: argparse.Namespace) -> dict[str, str]:
    """Those that a run must keep to its end."""
    return {name: repr(value) for name, value in vars(args).items() if name not in MAY_CHANGE}


def make(args: argparse.Namespace, **defaults: Any) -> Any:
    """The environment that the flags name. This also seeds torch."""
    if args.module:
        importlib.import_module(args.module)
    torch.manual_seed(args.seed)
    if args.device != "cpu":
        defaults |= {"device": args.device, "validate": False}  # checks would wait for it
    if args.name in ("urban_uav", *vecmarl.envs.urban.scenario_names()):
        defaults["action_format"] = "discrete"  # a heading is slow to learn as a number
    return vecmarl.make(args.name, args.n_envs, args.seed, **defaults | dict(args.option))


def with_vectors(env: Any) -> Any:
    return env if isinstance(env.info.observation_space, spaces.Box) else Flatten(env)


class Run:
    """Counts steps, logs, and every so often scores `team.best` and writes a checkpoint.

    `parts` have a `state_dict`. With the environment and torch's generators they are all that a run
    has, so one that is resumed ends with the same weights as one that was never stopped.
    """

    def __init__(self, args: argparse.Namespace, env: Any, team: Any, **parts: Any) -> None:
        self.args, self.env, self.team, self.parts = args, env, team, {"team": team, **parts}
        self.flags = fixed_flags(args)
        self.steps, self.curve, self.out, self.score = 0, [], args.out, None
        self.out.mkdir(parents=True, exist_ok=True)
        if args.resume and (self.out / "checkpoint.pt").exists():
            self._load()
        else:
            self._set_aside()
        self.began = time.perf_counter() - (self.curve[-1]["seconds"] if self.curve else 0)
        self.bar = tqdm(
            initial=self.steps, total=args.steps, unit=" steps", unit_scale=True, mininterval=1
        )
        self.writer = _tensorboard(self.out, self.steps)

    @property
    def left(self) -> float:
        """The share of the run that is still to come."""
        return max(0.0, 1 - self.steps / self.args.steps)

    def record(self, rollout: Rollout, losses: dict[str, Any]) -> None:
        """After each update."""
        steps, period = int((~rollout.padding).sum()), self.args.steps / self.args.evaluations
        self.steps += steps
        self.bar.update(min(steps, self.bar.total - self.bar.n))
        self._log("train", rollout.episodes.summary() | losses)
        if self.steps // period > (self.steps - steps) // period or not self.left:
            self._evaluate()
            self._save()

    def finish(self) -> Episodes:
        """Writes the weights, the curve, a film and `result.json`, and returns the last score."""
        self.bar.close()
        if self.writer:
            self.writer.close()
        score = self.score or self._play(self.env, self.args.episodes)
        print(f"Trained in {self.curve[-1]['seconds']:.0f} s.\n{score}")
        torch.save(each(torch.Tensor.cpu, self.team.state_dict()), self.out / "weights.pt")
        self._draw_curve()
        try:
            self.env.render(record=True)
        except (NotImplementedError, vecmarl.EnvError) as error:
            print(f"There is no film: {str(error).splitlines()[-1]}")
        else:
            with Recorder(self.env, self.out / "film.gif") as filmed:
                self._play(filmed, 1, max_steps=500)
        result = {
            **self.curve[-1],
            **score.summary(),
            "flags": vars(self.args),
            "curve": self.curve,
        }
        (part := self.out / "result.part").write_text(json.dumps(result, indent=1, default=str))
        part.replace(self.out / "result.json")
        print(f"The results are in {self.out}.")
        return score

    def _play(self, env: Any, n_episodes: int, max_steps: int = 10_000) -> Episodes:
        with torch.random.fork_rng(self._cards()):  # so that scoring changes nothing in training
            torch.manual_seed(0)
            seeds, memory = range(n_episodes), self.team.first_memory
            return vecmarl.evaluate(env, self.team.best, seeds, max_steps=max_steps, memory=memory)

    def _evaluate(self) -> None:
        self.score = self._play(self.env, min(self.args.episodes, 256 if self.left else 10**9))
        summary, seconds = self.score.summary(), time.perf_counter() - self.began
        self.curve.append({**summary, "steps": self.steps, "seconds": round(seconds, 1)})
        self.bar.set_postfix({n: summary[n] for n in ("return", "battle_won") if n in summary})
        self._log("test", summary)

    def _log(self, prefix: str, numbers: dict[str, Any]) -> None:
        for name, value in numbers.items() if self.writer else ():
            if not name.endswith("_stderr"):
                self.writer.add_scalar(f"{prefix}/{name}", float(value), self.steps)

    def _cards(self) -> list[torch.device]:
        return [self.env.info.device] if self.env.info.device.type == "cuda" else []

    def _save(self) -> None:
        saved = {name: part.state_dict() for name, part in self.parts.items()}
        saved |= {"flags": self.flags, "steps": self.steps, "curve": self.curve}
        saved["random"] = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, self._cards())]
        try:
            saved["env"] = self.env.snapshot()
        except NotImplementedError:  # as in a pool, whose episodes start anew when it is resumed
            del saved["collector"]
        torch.save(saved, part := self.out / "checkpoint.part")
        part.replace(self.out / "checkpoint.pt")  # so that a stop leaves a whole one
        if self.writer:
            self.writer.flush()

    def _load(self) -> None:
        saved = torch.load(self.out / "checkpoint.pt", "cpu", weights_only=True)
        for name in saved["flags"].keys() | self.flags.keys():
            if (before := saved["flags"].get(name)) != (now := self.flags.get(name)):
                raise SystemExit(f"{self.out} was run with {name}={before}, and not {now}")
        self.steps, self.curve = saved["steps"], saved["curve"]
        for name in self.parts.keys() & saved.keys():
            self.parts[name].load_state_dict(saved[name])
        if "env" in saved:
            self.env.reset_all(state=saved["env"])
        else:
            self.env.seed(self.args.seed + self.steps)  # or it would repeat its first episodes
        torch.set_rng_state(saved["random"][0])
        for state, card in zip(saved["random"][1:], self._cards()):
            torch.cuda.set_rng_state(state, card)

    def _set_aside(self) -> None:
        if earlier := [path for pattern in FILES for path in self.out.glob(pattern)]:
            folders = (self.out / f"earlier-{number}" for number in itertools.count(1))
            (folder := next(own for own in folders if not own.exists())).mkdir()
            for path in earlier:
                path.rename(folder / path.name)
            print(f"Moved the files of an earlier run to {folder}.")

    def _draw_curve(self) -> None:
        axes = Figure(figsize=(6, 3.5), layout="constrained").add_subplot()
        groups = [f"return/{group}" for group in self.env.info.groups]
        for name in groups if len(groups) > 1 else ["return"]:
            points = [(point["steps"], point[name]) for point in self.curve if name in point]
            axes.plot(*zip(*points), ".-", label=name)
        axes.set(title=self.args.name, xlabel="env-steps", ylabel="an agent's mean in evaluation")
        axes.grid(alpha=0.3)
        axes.legend()
        axes.figure.savefig(self.out / "curve.png", dpi=150)


def _tensorboard(folder: Path, steps: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        print("For TensorBoard's scalars, pip install tensorboard")
        return None
    return SummaryWriter(folder, purge_step=steps + 1)  # which hides what a stopped run had added


def tune_torch() -> None:
    """For a script, as these settings hold for the whole process."""
    torch.set_flush_denormal(True)  # the odds of hopeless actions would slow a CPU down
    torch.set_float32_matmul_precision("medium")
