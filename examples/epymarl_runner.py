"""A runner with which EPyMARL collects from a whole batch. It changes nothing in the checkout.

    python examples/epymarl_runner.py EPYMARL --config=qmix --env-config=sc2 \
        with env_args.map_name=3m batch_size_run=32

What follows the checkout's path is EPyMARL's own command line. Of `env_args`, only `map_name` and
`options`, a dict for `vecmarl.make`, are read, and `name` for another environment than "battle".
Written against commit cbc38c0 of https://github.com/uoe-agents/epymarl.
"""

import runpy
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces

import vecmarl
from vecmarl.adapters.smac import to_smac
from vecmarl.wrappers import Flatten

GAMES = ("battle", "smac", "smacv2", "smaclite")


class BatchRunner:
    """Each `run` plays one episode in every row. Rows that have ended are masked out."""

    def __init__(self, args: Any, logger: Any) -> None:
        self.args, self.logger, self.batch_size = args, logger, args.batch_size_run
        given = args.env_args
        name, options = given.get("name", "battle"), dict(given.get("options", {}))
        if name in GAMES:
            options.setdefault("map_name", given["map_name"])
        env = vecmarl.make(name, self.batch_size, given["seed"], copy=False, **options)
        self.env = env if isinstance(env.info.observation_space, spaces.Box) else Flatten(env)
        self.env_info = to_smac(self.env).get_env_info()
        self.t_env, self.log_train_stats_t = 0, -args.runner_log_interval
        self.returns: Any = defaultdict(list)  # by whether they are a test's
        self.totals: Any = defaultdict(Counter)

    def setup(self, scheme: Any, groups: Any, preprocess: Any, mac: Any) -> None:
        self.layout, self.preprocess, self.mac = (scheme, groups), preprocess, mac

    def get_env_info(self) -> dict[str, int]:
        return self.env_info

    def save_replay(self) -> None:
        to_smac(self.env).save_replay()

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
            state = info.get("global_state", obs).flatten(1)
            store(step, shown, True, obs=obs, state=state, avail_actions=legal)
            rows = shown.nonzero()[:, 0].to(batch.device)
            action = torch.zeros(obs.shape[:2], dtype=torch.int64, device=batch.device)
            action[rows] = self.mac.select_actions(batch, step, self.t_env, rows, test_mode)
            store(step, shown, actions=action[..., None])
            if not running.any():
                break
            obs, reward, absorbing, info = env.step_all(running, action)
            if self.args.common_reward:
                reward = reward.mean(1, keepdim=True)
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
    import runners

    runners.REGISTRY.update(dict.fromkeys([*runners.REGISTRY, "vecmarl"], BatchRunner))
    return main


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        raise SystemExit(__doc__)
    sys.argv[:2] = [str(install(sys.argv[1]))]
    if any(word.startswith(("env_args.name", "env_args.options")) for word in sys.argv):
        sys.argv.append("--force")  # or Sacred refuses keys that no file of EPyMARL's has
    runpy.run_path(sys.argv[0], run_name="__main__")
