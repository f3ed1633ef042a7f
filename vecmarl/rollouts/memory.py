"""A recurrent policy's state, from one step to the next."""

from collections.abc import Mapping

from torch import Tensor

from vecmarl.core.endings import own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.masks import as_tensor, select
from vecmarl.core.trees import Info, Tree, label, leaves, map_leaves


class Memory:
    """The policy reads it in `info["memory"]`, and returns the next as the extra `"memory"`.

    With no `first`, there is none, and that name means nothing.
    """

    def __init__(self, env: VectorizedEnvironment, first: Tree) -> None:
        self._n_agents, self._first, self.held = len(env.info.agents), {}, {}
        if first is None:
            return
        if "memory" in env.info.metrics.declared:
            raise ValueError("this environment reports its own info['memory']: rename that entry")
        self._first = map_leaves(
            lambda values: as_tensor("memory", values).to(env.info.device, copy=True),
            {"memory": first},
        )
        for (root, *path), values in leaves(self._first):
            if values.shape[:1] not in ((self._n_agents,), (1,)):
                raise ValueError(
                    f"{label(str(root), tuple(path))} is one environment's, so its first axis must "
                    f"be {self._n_agents} agents, or 1 for the team: got {tuple(values.shape)}"
                )
        self.held = map_leaves(lambda v: v.expand(env.number, *v.shape).clone(), self._first)

    def take(self, extras: dict[str, Tree]) -> dict[str, Tree]:
        """A copy of the policy's next state, which may be a view of this one, or of `obs`."""
        if not self.held:
            return {}
        given = {"memory": extras["memory"]} if "memory" in extras else {}
        if _shapes(given) != _shapes(self.held):
            raise ValueError(
                f"the policy must return (action, {{'memory': ...}}) with {_shapes(self.held)}: "
                f"got {_shapes(given) or 'none'}"
            )
        return map_leaves(Tensor.clone, given)

    def keep(self, taken: dict[str, Tree]) -> None:
        """Once the step has been made."""
        map_leaves(Tensor.copy_, self.held, taken)

    def clear(self, rows: Tensor) -> None:
        """`[E]` flags, or `[E, A]` for agents alone."""

        def clear(held: Tensor, first: Tensor) -> None:
            if rows.ndim == 1 or len(first) == self._n_agents:
                held.copy_(select(rows, first[None], held))

        map_leaves(clear, self.held, self._first)

    def clear_restarted(self, info: Info) -> None:
        """Of agents who have ended and begun again within their row's episode, as in Unity."""
        if self.held and "agent_absorbing" in info:
            self.clear(own_endings(info))


def _shapes(memory: Mapping[str, Tree]) -> dict[str, tuple[int, ...]]:
    named = {label(str(root), tuple(path)): v for (root, *path), v in leaves(memory)}
    return {name: tuple(getattr(values, "shape", ())) for name, values in named.items()}
