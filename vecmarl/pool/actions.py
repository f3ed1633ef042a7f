"""Actions on their way to shared memory: checked, clipped and held to the masks."""

from itertools import accumulate
from types import EllipsisType

import numpy as np
import torch
from torch import Tensor

from vecmarl.backends.spec import Spec
from vecmarl.core.actions import ActionLeaf, Actions
from vecmarl.core.streams import RandomStreams
from vecmarl.core.trees import Tree, at, leaves, map_leaves
from vecmarl.pool.describe import mdp_info


class _OneHotLeaf(ActionLeaf):
    """Choices side by side, each written with a single 1."""

    def __init__(self, plain: ActionLeaf, branches: list[int]) -> None:
        super().__init__(plain.leaf, plain.shape[0], plain.device)
        self.branches = branches

    def check_values(self, tensor: Tensor, active: Tensor) -> None:
        super().check_values(tensor, active)
        ones = torch.stack([part.sum(-1) for part in tensor.split(self.branches, -1)], -1)
        bad = (ones != 1).any(-1) & active[:, None]
        if bad.any():
            env, agent = bad.nonzero()[0].tolist()
            raise ValueError(
                f"{self.name} of environment {env}, agent {agent} ({self.leaf.agents[agent]}) is "
                f"{tensor[env, agent].tolist()}: expected one 1 in each branch of {self.branches}"
            )

    def replace_forbidden(self, tensor: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        kept = self._best(legal * (1 + tensor))
        return kept, (kept != tensor).any(-1)

    def sample(self, random: RandomStreams, legal: Tensor | None) -> Tensor:
        scores = random.uniform(self.shape[1:], 1.0, 2.0)
        return self._best(scores if legal is None else scores * legal)

    def _best(self, scores: Tensor) -> Tensor:
        parts = scores.split(self.branches, -1)
        chosen = [torch.nn.functional.one_hot(part.argmax(-1), part.shape[-1]) for part in parts]
        return torch.cat(chosen, -1)


class PoolActions(Actions):
    """Works on the CPU, whatever device the pool serves."""

    def __init__(self, spec: Spec, n_envs: int, shared: Tree, invalid: np.ndarray) -> None:
        """`shared` has the arrays that workers read, and `invalid` is their `invalid_action`."""
        super().__init__(mdp_info(spec, torch.device("cpu")), n_envs)
        self._shared, self._invalid = shared, invalid

        def refine(leaf: ActionLeaf) -> ActionLeaf:
            branches = at(spec.action, leaf.leaf.path).one_hot
            return _OneHotLeaf(leaf, list(branches)) if branches else leaf

        self.tree = map_leaves(refine, self.tree)
        self.leaves = [leaf for _, leaf in leaves(self.tree)]

    def write(self, action: Tree, rows: np.ndarray | EllipsisType, masks: Tree) -> None:
        """Writes `rows` of a checked action. The others may be in use by a worker."""
        is_legal = True
        for leaf in self.leaves:
            values = at(action, leaf.leaf.path).numpy()[rows]
            if leaf.continuous:  # NaN was refused, so numpy's cheaper clip does all that is needed
                values = np.minimum(np.maximum(values, leaf.low.numpy()), leaf.high.numpy())
            at(self._shared, leaf.leaf.path)[rows] = values
            if masks is not None and (legal := leaf.legal_in(masks)) is not None:
                is_legal &= _all_legal(leaf, values, legal.numpy()[rows])
        flags: np.ndarray | bool = False
        if not is_legal:
            action, forbidden = self.police(map_leaves(ActionLeaf.clip, self.tree, action), masks)
            for path, tensor in leaves(action):
                at(self._shared, path)[rows] = tensor.numpy()[rows]
            flags = forbidden.numpy()[rows]
        if masks is not None:
            self._invalid[rows] = flags


def _all_legal(leaf: ActionLeaf, values: np.ndarray, legal: np.ndarray) -> bool:
    """The usual case, found for a fraction of what replacing costs."""
    if isinstance(leaf, _OneHotLeaf):
        return not (values > legal).any()
    starts = [0, *accumulate(leaf.branches[:-1])]
    places = (values - leaf.low.numpy()).reshape(-1, len(starts)) + starts
    by_agent = legal.reshape(-1, legal.shape[-1])
    return bool(by_agent[np.arange(len(places))[:, None], places].all())
