"""An engine holds the state of an environment that lives in this process, and moves its rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from vecmarl.core.batch import Batch
from vecmarl.core.episodes import Episode, EpisodeTable
from vecmarl.core.fields import Tensors
from vecmarl.core.masks import restoring
from vecmarl.core.reports import RESERVED, STRUCTURAL
from vecmarl.core.trees import Info, Tree


class Engine(ABC):
    """Every row has a state, `obs` and `info` from the start: a placeholder until its first reset.

    The engine itself opens episodes and counts steps in `episodes`.
    """

    state: Tensors
    obs: Tree
    info: Info
    writes_in_place = False  # through addresses, where `torch.compile` cannot follow it
    reads_mask_first = False  # before it changes any flag, of which the mask may be a view

    def __init__(self, batch: Batch, episodes: EpisodeTable) -> None:
        self.batch, self.episodes, self.actions = batch, episodes, batch.actions
        self._all_agents = batch.all_rows.new_ones(batch.n_envs, batch.n_agents)

    def running_rows(self, mask: Tensor) -> Tensor:
        """The masked rows that are in an episode. One that was never reset is refused."""
        return self.episodes.active(mask, self.batch.validates)

    def checked(self, action: Tree, moving: Tensor) -> Tree:
        return self.actions.check(action, moving, self.batch.validates)

    @abstractmethod
    def step(self, moving: Tensor, action: Tree) -> Tensor:
        """Advances those rows and their clocks, and returns the rewards, 0 for the others."""

    @abstractmethod
    def reset(self, mask: Tensor) -> None:
        """Starts the next episode of the masked rows."""

    @abstractmethod
    def restored(self, mask: Tensor, redraw: bool) -> None:
        """Observes rows whose `state` was overwritten, after redrawing their future if asked."""

    def results(self, reward: Tensor | None) -> Tree:
        """What a step returns, or without a `reward` what a reset returns."""
        return self.batch.hand_over(self._own_results(reward))

    def sample(self) -> Tree:
        return self.actions.sample(self.episodes.sample_streams(), self.info.get("action_mask"))

    def full_info(self) -> Info:
        truncated = self.episodes.rows.truncated
        info = {"agent_mask": self._all_agents, **self.info, "truncated": truncated}
        for name, values in self.episodes.options.items():
            if name not in RESERVED and name not in STRUCTURAL:
                info.setdefault(name, values)
        return info

    def row(self, env: int) -> tuple[Tensors, Episode]:
        """A copy of one row on the CPU, with no `E` axis."""
        state = {name: tensor[env].to("cpu", copy=True) for name, tensor in self.state.items()}
        return state, self.episodes.episode_of(env)

    @contextmanager
    def put_back(self) -> Iterator[None]:
        """After the block, all rows are as they are now. Unlike a snapshot, it judges nothing."""
        self.episodes.part_from_copies()
        try:
            with restoring(*self.episodes.tensors().values(), *self.state.values()):
                yield
        finally:
            self.restored(self.batch.all_rows, redraw=False)

    def _own_results(self, reward: Tensor | None) -> Tree:
        paid = () if reward is None else (reward, self.episodes.rows.absorbing)
        return self.obs, *paid, self.full_info()
