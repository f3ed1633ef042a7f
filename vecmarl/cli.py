"""The command line: `vecmarl list`, `vecmarl bench NAME` and `vecmarl demo`."""

import argparse
import ast
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vecmarl
from vecmarl import registry
from vecmarl.core.errors import EnvError, check_number

_DEMO_ENVS = 1024
_STAGGER = 32


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = _parser().parse_args(arguments)
    if ":" in getattr(parsed, "name", ""):  # a module in the current folder, as under `python -m`
        sys.path.append(str(Path.cwd()))
    try:
        parsed.run(parsed)
    except (ValueError, TypeError, ImportError, OSError, EnvError, NotImplementedError) as error:
        print(f"vecmarl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vecmarl", description=vecmarl.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=vecmarl.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("list", help="name the environments").set_defaults(run=_list)

    bench = commands.add_parser("bench", help="measure steps per second under random actions")
    bench.add_argument("name", metavar="NAME", help="or your own: FILE.py or MODULE:CLASS")
    bench.add_argument("--n-envs", type=int, help="default: 1024, or 2 of a game")
    bench.add_argument("--seconds", type=float, default=3.0, help="default: 3")
    bench.set_defaults(run=_bench)

    demo = commands.add_parser("demo", help="compare the scripted policies, and write a GIF")
    demo.add_argument("name", nargs="?", default="rideshare")
    demo.add_argument("--gif", type=Path, help="default: NAME.gif in the current folder")
    demo.set_defaults(run=_demo)
    for command in (bench, demo):
        command.add_argument(
            "-o",
            "--option",
            action="append",
            default=[],
            type=read_option,
            metavar="NAME=VALUE",
            help="passed to make, such as task=simple_tag or copy=False; may be repeated",
        )
    return parser


def read_option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def _list(_: argparse.Namespace) -> None:
    print("\n".join(registry.names()))


def _bench(parsed: argparse.Namespace) -> None:
    seconds = check_number("--seconds", parsed.seconds, 0)
    default = _DEMO_ENVS if registry.is_simulator(parsed.name) else 2
    n_envs = default if parsed.n_envs is None else parsed.n_envs
    with vecmarl.make(parsed.name, **{"n_envs": n_envs, "seed": 0, **dict(parsed.option)}) as env:

        def turn() -> None:
            _, _, absorbing, info = env.step_all(None, env.sample_actions())
            done = absorbing | info["truncated"]
            if done.any():
                env.reset_all(done)

        env.reset_all()
        turn()  # kernels compile on first use
        turns, start = 0, time.perf_counter()
        while turns == 0 or time.perf_counter() - start < seconds:
            turn()
            turns += 1
        rate = turns * env.number / (time.perf_counter() - start)
        print(
            f"{parsed.name}, {env.number:,} environments: {rate:,.0f} env-steps/s, "
            "with sampling and resets"
        )


def _demo(parsed: argparse.Namespace) -> None:
    if not registry.is_simulator(parsed.name):
        raise ValueError(f"demo is for simulators, and {parsed.name!r} is not one")
    print(f"{parsed.name}: {_DEMO_ENVS:,} environments that end at different times")
    print("(The first run compiles the kernels, and later ones load them.)", flush=True)
    from vecmarl.wrappers import Recorder

    gif = parsed.gif or Path(f"{Path(parsed.name.rpartition(':')[2]).stem}.gif")
    options = dict(parsed.option)
    with Recorder(vecmarl.make(parsed.name, **{"seed": 0, **options}), gif) as filmed:
        if filmed.info.horizon == math.inf:
            raise ValueError(f"demo plays whole episodes, and {parsed.name!r} has no horizon")
        with vecmarl.make(parsed.name, _DEMO_ENVS, **{"copy": False, **options}) as env:
            policies = {"random": lambda *_: env.sample_actions(), **env.baselines()}
            if sum(each is policies.get("scripted") for each in policies.values()) > 1:
                del policies["scripted"]  # it is one of the others
            scores = {name: _score(env, name, policy) for name, policy in policies.items()}
        print(f"\n{'policy':<12}{'return':>10}{'env-steps/s':>14}")
        for name, (mean, rate) in scores.items():
            print(f"{name:<12}{mean:>10.1f}{rate:>14,.0f}")
        best = max(scores, key=lambda name: scores[name][0])
        vecmarl.evaluate(filmed, filmed.baselines().get(best), [0])
    print(
        "\nReturns are per agent and episode. Rates count step_all and reset_all, not the policy."
    )
    print(f"Wrote {gif}: one episode of the {best} policy.")


def _score(env: Any, name: str, policy: Any) -> tuple[float, float]:
    """The mean return of each row's first episode, and env-steps/s. Rows set off at intervals."""
    import torch
    from tqdm import tqdm

    env.seed(0)
    obs, info = env.reset_all()
    env.step_all(None, env.sample_actions())  # kernels compile on first use
    obs, info = env.reset_all()
    delay = torch.arange(env.number) % _STAGGER
    returns, first = torch.zeros(env.number), torch.ones(env.number, dtype=torch.bool)
    steps, elapsed = 0, 0.0
    for turn in tqdm(range(int(env.info.horizon) + _STAGGER), f"{name:<12}", leave=False):
        mask = delay <= turn
        action = policy(obs, info)
        start = time.perf_counter()
        obs, reward, absorbing, info = env.step_all(mask, action)
        done = absorbing | info["truncated"]
        obs, info = env.reset_all(done)
        elapsed += time.perf_counter() - start
        steps += int(mask.sum())
        returns += reward.mean(1) * first
        first &= ~done
    return float(returns.mean()), steps / elapsed
