"""Environments whose spaces, `info` and endings are drawn at random. No torch in here."""

import gymnasium
import numpy as np
from gymnasium import spaces

DTYPES = [np.float32, np.float64, np.float16, np.int8, np.uint8, np.int32, np.int64]


def random_space(random, with_text, depth=2):
    kind = random.integers(0 if depth else 2, 7 + with_text)
    if kind < 2:
        parts = [random_space(random, with_text, depth - 1) for _ in range(random.integers(1, 4))]
        keys = random.permutation(["agent", "view", "goal", "0"]).tolist()
        return spaces.Tuple(parts) if kind else spaces.Dict(list(zip(keys, parts)))
    shape = tuple(random.integers(1, 4, random.integers(3)).tolist())
    if kind < 4:
        return spaces.Box(0, 100, shape, DTYPES[random.integers(len(DTYPES))])
    if kind == 4:
        return spaces.Discrete(random.integers(1, 6), start=random.integers(-3, 3))
    if kind == 5:
        return spaces.MultiDiscrete(random.integers(1, 5, shape or 2))
    return spaces.MultiBinary(3) if kind == 6 else spaces.Text(8)


# Each makes values of one type and shape, which is all that `SyncVectorEnv` batches faithfully.
STEADY = {
    "float": lambda r: r.random(),
    "int": lambda r: int(r.integers(2**62)),
    "bool": lambda r: bool(r.integers(2)),
    "numpy bool": lambda r: r.random(1)[0] > 0.5,
    "float32": lambda r: np.float32(r.random()),
    "one entry": lambda r: r.random(1),
    "matrix": lambda r: r.integers(0, 9, (2, 3)).astype(np.int16),
    "pair": lambda r: (r.random(), -1.0),
    "events": lambda r: r.integers(0, 9, r.integers(3)).tolist(),
    "ragged": lambda r: [[1], [2, int(r.integers(9))]],
    "text": lambda r: f"word {r.integers(9)}",
    "nothing": lambda r: None,
    "set": lambda r: {int(r.integers(9))},
    "failed": lambda r: int(r.integers(9)),
    7: lambda r: r.random(),
    "episode": lambda r: {"r": r.random(), **({"why": "fell"} if r.integers(2) else {})},
    "empty": lambda r: {},
}


def anything(random):
    makers = [*STEADY.values(), lambda r: 2**70, lambda r: [2**60 + 1, 0.5], lambda r: 1j]
    return makers[random.integers(len(makers))](random)


class Chance(gymnasium.Env):
    """Remembers its latest action and options. With `fickle`, an entry's type changes too."""

    def __init__(self, case, fickle=False):
        random = np.random.default_rng(case)
        self.observation_space = random_space(random, with_text=True)
        self.action_space = random_space(random, with_text=False)
        self.fickle, self.action, self.options = fickle, None, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.options = options or None
        return self._obs(), self._info()

    def step(self, action):
        self.action, random = action, self.np_random
        terminated, truncated = (random.random(2) < 0.25).tolist()
        return self._obs(), random.random(), terminated, truncated, self._info()

    def _obs(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def _info(self):
        random = self.np_random
        info = {key: make(random) for key, make in STEADY.items() if random.integers(2)}
        if self.fickle:
            info.update({f"fickle {n}": anything(random) for n in range(3) if random.integers(4)})
        return info
