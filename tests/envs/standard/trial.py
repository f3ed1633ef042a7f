"""Plays a standard task beside a pool of its original, and fails at the first difference.

python -m tests.envs.standard.trial FAMILY STEPS
"""

import contextlib
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch

import vecmarl
from tests.envs.standard.cases import CASES, label
from tests.envs.standard.events import NOTICE
from tests.envs.standard.originals import ORIGINALS
from vecmarl.core.trees import leaves, map_leaves
from vecmarl.envs.rware.rules import FORWARD

NOISES = 0.0, 0.05, 0.3, 1.0  # by row, the share of actions that are random
_ROWS = 32
_OWN_TO_A_POOL = {"agent_absorbing", "agent_truncated", "agent_mask", "action_mask", "failed"}


class Pair:
    """Each original starts its episodes where our row does, and then plays on by itself."""

    def __init__(self, family, options, n_envs=4, seed=0, **ours):
        self.family, self.original, self.events = family, ORIGINALS[family], Counter()
        self.env = vecmarl.make(family, n_envs, seed, **options, **ours)
        self._config, self._hosted, self._rows = self.env.inspect_row()[0], [], []
        teams = {} if family == "mpe" else {"multi_agent": True}
        self.pool = vecmarl.Pool(lambda: self._host(options), n_envs, n_workers=0, **teams)
        # The warehouse's script cannot read images, so it watches a twin.
        is_blind = options.get("observation_type", "flattened") != "flattened"
        seeing = {**options, **ours, "observation_type": "flattened"}
        self._eyes = vecmarl.make(family, n_envs, seed, **seeing) if is_blind else None
        self._script = (self._eyes or self.env).baselines().get("scripted")
        self._chance = torch.Generator().manual_seed(seed)
        self._noise = torch.tensor(NOISES).repeat(n_envs)[:n_envs, None]

    def _host(self, options):
        env, number = self.original.make(**options), len(self._hosted)
        self._hosted.append(env)
        reset, step = env.reset, env.step

        def reset_to_ours(**given):
            info = reset(**given)[1]
            self.original.load(env, self._config, self.env.inspect_row(number)[1])
            return self.original.observe(env), info

        def step_as_ours(action):
            guide = getattr(self.original, "guide", lambda *_: contextlib.nullcontext())
            with guide(env, *(rows[number] for rows in self._rows), self.events):
                return step(action)

        env.reset, env.step = reset_to_ours, step_as_ours
        return env

    def play(self, n_steps):
        over, after = torch.ones(self.env.number, dtype=torch.bool), None
        for _ in range(n_steps):
            if over.any():
                ours = self.env.reset_all(over)
                obs, info = self._same(ours, self.pool.reset_all(over), is_reset=True)
                after = self._state()
            action, before = self._action(obs, info), after
            ours = self.env.step_all(None, action)
            self._rows = before, (after := self._state())
            obs, reward, absorbing, info = self._same(ours, self.pool.step_all(None, action))
            over = absorbing | info["truncated"]
            self.events.update(steps=len(over), absorbed=int(absorbing.sum()))
            self.events.update(truncated=int(info["truncated"].sum()))
            for seen in zip(before, after, next(iter(leaves(action)))[1].numpy(), reward.numpy()):
                for name, is_so in NOTICE[self.family](self._config, *seen):
                    self.events[name] += bool(np.count_nonzero(is_so))
            for hosted, row in () if self.original.is_exact else zip(self._hosted, after):
                self.original.load(hosted, self._config, row)
        return self.events

    def _state(self):
        saved = self.env.snapshot()
        parts = {k[6:]: v.numpy() for k, v in saved.items() if k.startswith("state.")}
        parts["clock"] = saved["clock"].numpy()
        return [SimpleNamespace(**dict(zip(parts, row))) for row in zip(*parts.values())]

    def _action(self, obs, info):
        if self._eyes:
            own = {k: v for k, v in self.env.snapshot().items() if k.startswith("state.")}
            obs, info = self._eyes.reset_all(state=self._eyes.snapshot() | own)
        anything = self.env.sample_actions()
        if self.family == "rware" and anything.ndim == 2:  # so that queues and rings form
            anything[torch.rand(anything.shape, generator=self._chance) < 0.6] = FORWARD

        def mix(scripted, random):
            strays = torch.rand(random.shape[:2], generator=self._chance) < self._noise
            strays = strays.view(*strays.shape, *[1] * (random.ndim - 2))
            return torch.where(strays, random, scripted)

        return map_leaves(mix, self._script(obs, info), anything) if self._script else anything

    def _same(self, ours, theirs, is_reset=False):
        keys = {"truncated", "global_state"} if is_reset else theirs[-1].keys() - _OWN_TO_A_POOL
        mine, its = (
            dict(leaves((*each[:-1], {key: each[-1][key] for key in keys & theirs[-1].keys()})))
            for each in (ours, theirs)
        )
        assert list(mine) == list(its)
        for path, values in mine.items():
            is_real = values.is_floating_point() and not self.original.is_exact
            gap = (
                (values - its[path]).abs() / (1 + values.abs()) if is_real else values != its[path]
            )
            assert values.shape == its[path].shape and values.dtype == its[path].dtype, path
            assert gap.max() <= 1e-6, f"{path} differs:\n{values}\n{its[path]}"
            self.events["differs in the last digits"] += bool(gap.any())
        return ours


if __name__ == "__main__":
    torch.set_num_threads(1)
    family, total = sys.argv[1], Counter()
    for seed, options in enumerate(CASES[family]):
        turns = -(-int(sys.argv[2]) // (len(CASES[family]) * _ROWS))
        total.update(Pair(family, options, _ROWS, seed).play(turns))
        print(label(options), "is the same", flush=True)
    print(*(f"{count:>10,}  {name}" for name, count in total.items()), sep="\n")
