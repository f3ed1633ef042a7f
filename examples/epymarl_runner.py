"""A runner with which EPyMARL collects from a whole batch. It changes nothing in the checkout.

    python examples/epymarl_runner.py EPYMARL --config=qmix --env-config=sc2 \
        with env_args.map_name=3m batch_size_run=32

What follows the checkout's path is EPyMARL's own command line, and docs/adapters.md says what
becomes of `env_args`. Written against commit cbc38c0 of https://github.com/uoe-agents/epymarl.
"""

import re
import runpy
import sys
from collections import Counter, defaultdict
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from gymnasium import spaces

import vecmarl
from vecmarl.adapters.smac import SETTINGS, to_smac
from vecmarl.wrappers import Flatten

GAMES = ("battle", "smac", "smacv2", "smaclite")
FIXED = {**SETTINGS, "reward_scale": True, "use_cpp_rvo2": False}  # the last is SMAClite's
# The rest of sc2.yaml. Another task has no use for that file, so it must be left as it is.
UNUSED = {
    "map_name": "3m",
    "continuing_episode": False,
    "reward_sparse": False,
    "state_last_action": False,
}
OWN_STATS = ("episode_limit", "ep_length", "return", "total_return")


def options_of(name: str, env_args: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `make` for `env_args`. A key that would take no effect is refused."""
    rest = {k: v for k, v in env_args.items() if k not in ("name", "options", "seed")}
    own, options, played = env_args.get("options", {}), {}, FIXED | UNUSED
    if name in GAMES and "time_limit" in rest:
        options["episode_limit"] = rest.pop("time_limit")
    if name == "battle":
        is_sparse = rest.pop("reward_sparse", False)
        dense = "clipped" if own.get("reward") == "clipped" else "smac"
        options["reward"] = "sparse" if is_sparse else dense
        options["map_name"] = rest.pop("map_name")
        options["continuing_episode"] = rest.pop("continuing_episode", False)
        options |= {k: rest.pop(k) for k in ("prob_obs_enemy", "action_mask") if k in rest}
        applied = ["state_last_action", *["reward_scale"] * is_sparse]  # by `to_smac`
        rest, played = {k: v for k, v in rest.items() if k not in applied}, FIXED
    elif name in GAMES:  # the real ones check their own options
        options, rest = options | rest, {}
    for key, value in rest.items():
        if key not in played:
            raise ValueError(f"env_args.{key} means nothing to {name}: use env_args.options")
        if value != played[key] and str(value) != played[key]:  # Sacred reads "7" as 7
            raise ValueError(f"{name} cannot play env_args.{key}={value}: set it to {played[key]}")
    for key in own.keys() & options.keys():
        if own[key] != options[key]:
            raise ValueError(f"env_args.options.{key} differs from env_args' own {options[key]!r}")
    return options | own


def standard_task(env_args: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The family and the keywords of `make`, for gymma's `env_args`."""
    options = {k: v for k, v in env_args.items() if k not in ("name", "seed", "time_limit")}
    task = str(options.pop("key")).rpartition(":")[2]
    if options.pop("pretrained_wrapper", None):
        raise ValueError("this runner has no pretrained opponents: leave out pretrained_wrapper")
    if particles := re.fullmatch(r"pz-mpe-([a-z-]+)-v[34]", task):
        return "mpe", {"task": particles[1].replace("-", "_"), **options}
    if not task.startswith(("Foraging", "rware")):
        raise ValueError(f"env_args.key must be of lbforaging, rware or pz-mpe, not {task}")
    return "rware" if task.startswith("rware") else "lbf", {"task": task, **options}


def name_in(env: str, env_args: dict[str, Any]) -> str:
    return standard_task(env_args)[0] if env == "gymma" else env_args.get("name", "battle")


class Gymma:
    """A batch as gymma shows one: flat and unscaled, padded with zeros, and every end terminal."""

    def __init__(self, env: vecmarl.VectorizedEnvironment, time_limit: int) -> None:
        self.env, self.render, self.close, self.time_limit = env, env.render, env.close, time_limit
        self.is_by_group = isinstance(env.info.action_space, spaces.Dict)
        self.sizes = [len(team) for team in env.info.groups.values()]
        acts = env.info.action_space
        own = [acts[group] if self.is_by_group else acts for group in env.info.groups]
        if not all(isinstance(space, spaces.Discrete) for space in own):
            raise ValueError(f"gymma's agents each choose one number, not from {acts}")
        counts = torch.tensor([int(space.n) for space in own])
        legal = torch.arange(counts.max()) < counts[:, None]
        self.legal = legal.repeat_interleave(torch.tensor(self.sizes), 0).expand(env.number, -1, -1)

    def get_env_info(self) -> dict[str, int]:
        seen: Any = self.env.info.observation_space
        _, n_agents, n_actions = self.legal.shape
        length = max(map(spaces.flatdim, seen.values() if self.is_by_group else [seen]))
        shapes = {"obs_shape": length, "state_shape": n_agents * length, "n_agents": n_agents}
        return {**shapes, "n_actions": n_actions, "episode_limit": self.time_limit}

    def reset_all(self) -> tuple[torch.Tensor, dict[str, Any]]:
        self.clock = 0
        return self._shown(*self.env.reset_all())

    def step_all(self, mask: torch.Tensor, action: Any) -> tuple[Any, ...]:
        if self.is_by_group:
            action = dict(zip(self.env.info.groups, action.split(self.sizes, 1)))
        obs, reward, absorbing, info = self.env.step_all(mask, action)
        self.clock += 1
        is_over = absorbing | info["truncated"] | (self.clock >= self.time_limit)
        obs, info = self._shown(obs, info)
        return obs, reward, is_over, info

    def _shown(self, obs: Any, info: dict[str, Any]) -> tuple[torch.Tensor, dict[str, Any]]:
        parts = [part.flatten(2) for part in (obs.values() if isinstance(obs, dict) else [obs])]
        if self.is_by_group:
            longest = max(part.shape[2] for part in parts)
            parts = [torch.nn.functional.pad(p, (0, longest - p.shape[2])) for p in parts]
        obs, never = torch.cat(parts, 1 if self.is_by_group else 2), info["truncated"] & False
        return obs, {**info, "global_state": obs, "action_mask": self.legal, "truncated": never}


class BatchRunner:
    """Each `run` plays one episode in every row. Rows that have ended are masked out."""

    def __init__(self, args: Any, logger: Any) -> None:
        self.args, self.logger, self.batch_size = args, logger, args.batch_size_run
        given, name = args.env_args, name_in(args.env, args.env_args)
        self.env: Any
        if args.env == "gymma":
            env = vecmarl.make(name, self.batch_size, given["seed"], **standard_task(given)[1])
            self.env = Gymma(env, given["time_limit"])
            self.env_info = self.env.get_env_info()
        else:
            options = options_of(name, given)
            env = vecmarl.make(name, self.batch_size, given["seed"], copy=False, **options)
            seen = env.info.observation_space
            self.env = (
                env if isinstance(seen, spaces.Box) and len(seen.shape) == 1 else Flatten(env)
            )
            applied = ("reward_scale", "state_last_action") if name == "battle" else ()
            self.smac: Any = to_smac(self.env, **{k: given[k] for k in applied if k in given})
            self.env_info = self.smac.get_env_info()
        self.is_battle = name == "battle"
        # In a game every agent already holds the team's reward.
        how = "mean" if name in GAMES else args.reward_scalarisation
        if how not in ("sum", "mean"):
            raise ValueError(f"reward_scalarisation must be sum or mean, not {how}")
        self.scalarise = getattr(torch, how)
        self.t_env, self.log_train_stats_t = 0, -args.runner_log_interval
        self.returns: Any = defaultdict(list)  # by whether they are a test's
        self.totals: Any = defaultdict(Counter)

    def setup(self, scheme: Any, groups: Any, preprocess: Any, mac: Any) -> None:
        self.layout, self.preprocess, self.mac = (scheme, groups), preprocess, mac

    def get_env_info(self) -> dict[str, int]:
        return self.env_info

    def save_replay(self) -> None:
        raise NotImplementedError("there are no replays: film episodes with wrappers.Recorder")

    def close_env(self) -> None:
        self.env.close()

    @torch.no_grad()
    def run(self, test_mode: bool = False) -> Any:
        from components.episode_buffer import EpisodeBatch

        env, steps = self.env, self.env_info["episode_limit"] + 1
        batch = EpisodeBatch(
            *self.layout,
            self.batch_size,
            steps,
            preprocess=self.preprocess,
            device=self.args.device,
        )

        def store(step: int, mask: torch.Tensor, marks: bool = False, **data: torch.Tensor) -> None:
            rows = mask.nonzero()[:, 0].cpu()
            kept = {k: v[rows].to(batch.device, batch[k].dtype) for k, v in data.items()}
            batch.update(kept, rows, step, mark_filled=marks)

        self.mac.init_hidden(batch_size=self.batch_size)
        obs, info = env.reset_all()
        anything = obs.new_ones(*obs.shape[:2], self.env_info["n_actions"])
        shown = running = torch.ones_like(info["truncated"])
        for step in range(steps):
            # A row that has just ended still stores its last state, and an action for it.
            legal = info.get("action_mask", anything)
            state = info.get("global_state", obs).flatten(1)[:, : self.env_info["state_shape"]]
            store(step, shown, True, obs=obs, state=state, avail_actions=legal)
            rows = shown.nonzero()[:, 0].to(batch.device)
            action = torch.zeros(obs.shape[:2], dtype=torch.int64, device=batch.device)
            action[rows] = self.mac.select_actions(batch, step, self.t_env, rows, test_mode)
            store(step, shown, actions=action[..., None])
            if not running.any():
                break
            obs, reward, absorbing, info = env.step_all(running, action)
            reward = reward * self.smac.reward_factor if self.is_battle else reward
            if self.args.common_reward:
                reward = self.scalarise(reward, 1, keepdim=True)
            store(step, running, reward=reward, terminated=absorbing[:, None])
            if test_mode and self.args.render:
                env.render()
            shown, running = running, running & ~(absorbing | info["truncated"])
        self.count(batch, info, test_mode)
        return batch

    def count(self, batch: Any, info: Any, test_mode: bool) -> None:
        """Logs what EPyMARL's own runners do, as often."""
        length = int(batch["filled"].sum()) - self.batch_size
        self.t_env += 0 if test_mode else length
        returns, totals = self.returns[test_mode], self.totals[test_mode]
        returns += batch["reward"].sum((1, 2)).tolist()
        numbers = {k: v for k, v in info.items() if torch.is_tensor(v) and v.ndim == 1}
        if taken := numbers.keys() & OWN_STATS:
            raise ValueError(f"EPyMARL logs its own {taken.pop()!r}: rename that metric")
        numbers["episode_limit"] = numbers.pop("truncated")
        totals.update({name: float(v.sum()) for name, v in numbers.items()}, ep_length=length)
        waited = self.t_env - self.log_train_stats_t >= self.args.runner_log_interval
        if not (len(returns) >= self.args.test_nepisode if test_mode else waited):
            return
        total = "return" if self.args.common_reward else "total_return"
        stats = {f"{name}_mean": value / len(returns) for name, value in totals.items()}
        stats[f"{total}_mean"] = sum(returns) / len(returns)
        stats[f"{total}_std"] = float(torch.tensor(returns).std(correction=0))
        if not test_mode:
            self.log_train_stats_t = self.t_env
            if hasattr(self.mac.action_selector, "epsilon"):
                stats["epsilon"] = self.mac.action_selector.epsilon
        for name, value in stats.items():
            self.logger.log_stat("test_" * test_mode + name, value, self.t_env)
        returns.clear()
        totals.clear()


def install(checkout: str | Path) -> Path:
    """Makes EPyMARL importable, with this in place of its runners. Returns its main script."""
    main = Path(checkout, "src", "main.py").absolute()
    if not main.is_file():
        raise SystemExit(f"{checkout} is no checkout of EPyMARL: it has no src/main.py")
    sys.path.insert(0, str(main.parent))
    if find_spec("smaclite") is None:  # EPyMARL imports it, though only its own runners use it
        sys.modules["smaclite"] = ModuleType("smaclite")
    import runners

    runners.REGISTRY.update(dict.fromkeys([*runners.REGISTRY, "vecmarl"], BatchRunner))
    return main


def record_name(config: Any, command_name: str, logger: Any) -> dict[str, Any]:
    """Or the record would say that StarCraft was played."""
    return {"env_args": {"name": name_in(config["env"], config["env_args"])}}


def prepare_sacred() -> None:
    """Lets new keys into `env_args`, for `options_of` to judge. `--force` would hide all typos."""
    try:
        import sacred
    except ModuleNotFoundError as error:  # Sacred needs pkg_resources, which setuptools has dropped
        raise SystemExit(f"{error}. Run: pip install sacred pyyaml 'setuptools<81'") from None

    class Experiment(sacred.Experiment):
        def run_commandline(self, argv: list[str]) -> Any:
            self.capture(lambda env_args: None)
            self.config_hook(record_name)
            return super().run_commandline(argv)

    sacred.Experiment = Experiment


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        raise SystemExit(__doc__)
    sys.argv[:2] = [str(install(sys.argv[1]))]
    prepare_sacred()
    runpy.run_path(sys.argv[0], run_name="__main__")
