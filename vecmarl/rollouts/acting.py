"""Asking a policy for its action, and a curriculum for its options."""

from collections.abc import Callable, Mapping
from typing import Any

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.policies import Policy
from vecmarl.core.trees import Info, Tree

Options = Mapping[str, Any] | Callable[[], Mapping[str, Any] | None] | None


def next_options(options: Options) -> dict[str, Any]:
    """As a keyword of `reset_all`, which in MushroomRL's style may know of none."""
    given = options() if callable(options) else options
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"options must be a dict, or a function that gives one: got {given!r:.80}")
    return {"options": given} if given else {}


def check_policy(policy: object) -> None:
    if policy is not None and not callable(policy):
        raise TypeError(f"policy must be a function of (obs, info), or None: got {policy!r:.80}")


def act(
    env: VectorizedEnvironment, policy: Policy | None, obs: Tree, info: Info
) -> tuple[Tree, dict[str, Any]]:
    """The action, and the extras of a policy that returns `(action, extras)`."""
    if policy is None:
        return env.sample_actions(), {}
    answer, space = policy(obs, info), Internals(env).batch.actions.tree
    if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
        return answer, {}
    # An action may itself be a pair that ends in a dict.
    second = space[1] if isinstance(space, tuple) and len(space) == 2 else None
    is_action = isinstance(second, dict) and second.keys() == answer[1].keys()
    is_action = is_action and (isinstance(space[0], tuple) or not isinstance(answer[0], tuple))
    return (answer, {}) if is_action else (answer[0], dict(answer[1]))
