"""What a policy is, and what a scripted one may assume."""

from collections.abc import Callable, Mapping
from typing import Any

from vecmarl.core.fields import Metric
from vecmarl.core.reports import ALTERED
from vecmarl.core.trees import Tree

Policy = Callable[[Tree, dict[str, Any]], Tree]
MARK = {ALTERED: Metric((), bool, fill=True)}


def check_own_terms(obs: Tree, info: Mapping[str, Any] | None, is_dict: bool = True) -> None:
    if (is_dict and not isinstance(obs, Mapping)) or ALTERED in (info or ()):
        raise TypeError(
            "a scripted policy works in its simulator's own observations and actions, and a "
            "wrapper has changed those: take it from env.baselines(), which translates"
        )
