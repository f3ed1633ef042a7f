"""The one way in which the rest of the package reaches behind an environment's public members."""

from contextlib import AbstractContextManager

from torch import Tensor

from vecmarl.core.batch import Batch
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.reports import Reporter
from vecmarl.core.trees import Info


class Internals:
    """What wrappers, rollouts, shards and adapters need of any environment."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._env = check_environment(env)

    @property
    def batch(self) -> Batch:
        """Its masks, its action space in batched form, and how it hands out results."""
        return self._env._batch

    @property
    def episodes(self) -> EpisodeTable:
        """Each row's clock, flags, options and random stream."""
        return self._env._episodes

    @property
    def reporter(self) -> Reporter:
        """What a pool's environments said beside their tensors."""
        return self._env.unwrapped._reporter()

    @property
    def counts_episodes(self) -> bool:
        """Whether `episodes` follows the rows, as it does but in a class of MushroomRL's style."""
        env = self._env.unwrapped
        return bool(env._made_engine or env._has_hooks() or env._loses_steps)

    def failures(self, info: Info) -> Tensor:
        """`[E]` flags of the rows whose latest step or reset was lost, as with a dead worker."""
        return info["failed"] if self._env.unwrapped._loses_steps else info["truncated"] & False

    def unscaled(self, reward: Tensor) -> Tensor:
        """The latest step's `reward`, as it was before any scaling for a learner."""
        return self._env._unscaled(reward)

    def scoring(self, rows: Tensor) -> AbstractContextManager[None]:
        """The block plays other episodes in `rows`, which leave no trace on later ones."""
        return self._env._scoring(rows)

    def abandon(self, rows: Tensor) -> None:
        """Truncates rows whose episodes cannot go on."""
        self._env.unwrapped._abandon(rows)

    def how_to_set(self, name: str) -> str:
        """Advice for a user who assigns this attribute in vain, or nothing if it is no setting."""
        return self._env._how_to_set(name)


def check_environment(env: object) -> VectorizedEnvironment:
    if not isinstance(env, VectorizedEnvironment):
        raise TypeError(f"expected a vecmarl environment, got {type(env).__name__}")
    return env
