"""`check_env`: the six rules, tested through the public interface."""

import functools
import io
import math
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.actions import ActionLeaf
from vecmarl.core.check_engines import compare_engines
from vecmarl.core.check_shapes import check_result, difference, require
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_integer
from vecmarl.core.kernels.mistakes import of_a_rule, without_our_frames
from vecmarl.core.masks import select
from vecmarl.core.reports import EVENTS
from vecmarl.core.simulator import Simulator
from vecmarl.core.trees import Tree, leaves, map_leaves

Env = VectorizedEnvironment
_ROWS = 4
_SHORT = 6
_RULES = {
    1: "masked out means untouched",
    2: "no automatic reset",
    3: "reproducibility",
    4: "results are the caller's",
    5: "bad input changes nothing",
    6: "snapshots",
}


@without_our_frames
def check_env(
    factory: Callable[..., Env],
    *,
    max_steps: int = 300,
    skip: int | Iterable[int] = (),
    engines: bool = True,
) -> None:
    """Raises an `AssertionError` that names the first rule that the environment breaks.

    Args:
        factory: called as `factory(n_envs=, seed=)`, three times.
        max_steps: how long to wait for an ending, without which rule 2 is only partly tested.
        skip: the numbers of rules to leave out. With 3 go all comparisons of two runs.
        engines: whether a `Simulator`'s rules are also played compiled and uncompiled, side by
            side, for two episodes or `max_steps`.
    """
    listed = skip if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    skipped = {check_integer("a rule to skip", number, 1, len(_RULES)) for number in listed}
    repeats = 3 not in skipped

    def check(number: int, test: Callable[..., None], *arguments: Any) -> None:
        if number not in skipped:
            with _rule(f"rule {number} ({_RULES[number]})"):
                test(*arguments)

    with ExitStack() as stack:
        generators = _global_generators()
        env, twin, small = (
            stack.enter_context(factory(n_envs=n_envs, seed=0)) for n_envs in (_ROWS, _ROWS, 2)
        )
        with _rule("the interface"):
            require(env.number == _ROWS, f"n_envs={_ROWS} gave number={env.number}")
        inner = small.unwrapped
        if engines and isinstance(inner, Simulator) and inner._engine_name != "torch":
            with _rule("the agreement of the engines"):
                compare_engines(inner, max_steps)
        check(2, _never_reset, env)
        with _rule("the interface"):
            same_start = difference(_copy(env.reset_all()), _copy(twin.reset_all()))
            check_result(env, *env.reset_all())
            obs, reward, absorbing, info = env.step_all(None, env.sample_actions())
            check_result(env, obs, info, reward, absorbing)
        check(3, _generators_rest, generators)
        check(4, _ownership, env)
        check(1, _masked_rows_rest, env)
        check(2, _finished_rows_rest, env, max_steps)
        check(3, require, not same_start, f"two environments with one seed differ in {same_start}")
        check(3, _reproducible, env, twin, small)
        check(3, _generators_rest, generators)
        if repeats:
            check(1, _pauses_leave_no_trace, env, twin)
        check(5, _bad_input, env, twin, repeats)
        check(6, _snapshots, env, twin, repeats)


@contextmanager
def _rule(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
        if hasattr(error, "is_of_a_rule"):  # it may have come up under any of ours
            raise of_a_rule(AssertionError(cause).with_traceback(error.__traceback__)) from None
        raise AssertionError(f"{name} is broken: {cause}") from error


def _generators_rest(before: list[Any]) -> None:
    require(before == _global_generators(), "a global random generator was used")


def _global_generators() -> list[Any]:
    return [random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()]


def _copy(tree: Tree) -> Tree:
    return map_leaves(torch.clone, tree)


def _rows(tree: Tree, rows: Any) -> Tree:
    return map_leaves(lambda tensor: tensor[rows], tree)


def _mask(env: Env, *chosen: int) -> Tensor:
    return torch.tensor([row in chosen for row in range(env.number)], device=env.info.device)


def _same(env: Env, first: Tree, second: Tree, fault: str) -> None:
    where = difference(first, second, env.info.metrics.grows)
    require(not where, f"{fault} ({where})")


def _reset(env: Env, mask: Tensor | None = None, **choices: Any) -> dict[str, Tree]:
    obs, info = _copy(env.reset_all(mask, **choices))
    return {"obs": obs, "info": {k: v for k, v in info.items() if k not in EVENTS}}


def _step(env: Env, mask: Tensor | None, action: Tree) -> dict[str, Tree]:
    obs, reward, absorbing, info = _copy(env.step_all(mask, action))
    info = {k: v for k, v in info.items() if k not in EVENTS}
    return {"obs": obs, "reward": reward, "absorbing": absorbing, "info": info}


def _seen(result: dict[str, Tree]) -> dict[str, Tree]:
    return {"obs": result["obs"], "info": result["info"]}


def _restart(env: Env, seed: int = 0) -> dict[str, Tree]:
    env.seed(seed)
    return _reset(env)


def _play(env: Env, actions: list[Tree] | None = None) -> tuple[Tree, list[Tree]]:
    """Two short episodes' results, and the actions, which are sampled unless given."""
    results, taken = [], []
    for step in range(2 * _SHORT):
        if step == _SHORT:
            results.append(_reset(env))
        taken.append(_copy(env.sample_actions()) if actions is None else actions[step])
        results.append(_step(env, None, taken[-1]))
    return tuple(results), taken


def _spoiled(env: Env, action: Tree, mask: Tensor) -> Tree:
    """NaN, or an integer outside the space, in the masked rows."""

    def spoil(leaf: ActionLeaf, tensor: Tensor) -> Tensor:
        return select(mask, leaf.low * math.nan if leaf.continuous else leaf.high + 99, tensor)

    return map_leaves(spoil, env._batch.actions.tree, action)


def _refuses(call: Callable[[], Any], what: str, kinds: Any = (ValueError, TypeError)) -> None:
    try:
        call()
    except kinds:
        return
    raise AssertionError(f"{what} raised no error")


def _never_reset(env: Env) -> None:
    if env._batch.validates:
        action = env._batch.actions.idle()
        _refuses(lambda: env.step_all(None, action), "a step before any reset", Exception)


def _ownership(env: Env) -> None:
    if not env._batch.copies:
        return
    env.reset_all()
    for call in (env.reset_all, lambda: env.step_all(None, env.sample_actions())):
        held = call()
        kept = _copy(held)
        env.step_all(None, env.sample_actions())
        env.reset_all()
        _same(env, held, kept, "a later call changed an earlier result")
        held = call()
        before = _reset(env, _mask(env))
        for _, tensor in leaves(held):
            tensor.copy_(tensor == 0)
        _same(env, before, _reset(env, _mask(env)), "writing to a result changed the environment")


def _masked_rows_rest(env: Env) -> None:
    last = _restart(env)
    for chosen in ((0, 1), (), (1, 2), (0, 3), (2,)):
        mask = _mask(env, *chosen)
        result = _step(env, mask, _spoiled(env, env.sample_actions(), ~mask))
        _same(
            env, _rows(_seen(last), ~mask), _rows(_seen(result), ~mask), "a masked-out row stepped"
        )
        require(not result["reward"][~mask].any(), "a masked-out row was paid")
        last = result
    mask = _mask(env, 1)
    after = _reset(env, mask)
    _same(env, _rows(_seen(last), ~mask), _rows(after, ~mask), "a reset changed a masked-out row")


def _pauses_leave_no_trace(env: Env, twin: Env) -> None:
    _restart(env)
    _restart(twin)
    even = _mask(env, 0, 2)
    for step in range(2 * _SHORT):
        if step == _SHORT:
            twin.reset_all(even)
            _same(
                env, _reset(env), _reset(twin, ~even), "resetting in two halves gave other episodes"
            )
        action = _copy(env.sample_actions())
        whole = _step(env, None, action)
        halves = [_step(twin, mask, action) for mask in (even, ~even)]
        halves[1]["reward"] += halves[0]["reward"]
        _same(env, whole, halves[1], "a row's clock or random stream moved while it was masked out")


def _finished_rows_rest(env: Env, max_steps: int) -> None:
    _restart(env)
    last = _step(env, None, env.sample_actions())
    steps = 1
    while steps < max_steps:
        done = last["absorbing"] | last["info"]["truncated"]
        require(done.all() or steps < env.info.horizon, "an episode went on past the horizon")
        result = _step(env, None, env.sample_actions())
        check_result(env, **result)
        last["reward"] = torch.zeros_like(result["reward"])
        _same(env, _rows(last, done), _rows(result, done), "a finished row changed or was paid")
        if done.all():
            break
        last, steps = result, steps + 1
    require(not _reset(env)["info"]["truncated"].any(), "a reset left a row truncated")
    idle = _step(env, _mask(env), env.sample_actions())
    require(not idle["absorbing"].any(), "a reset left a row absorbing")


def _reproducible(env: Env, twin: Env, small: Env) -> None:
    first = _restart(env)
    results, actions = _play(env)
    _same(env, (first, results), (_restart(twin), _play(twin)[0]), "one seed gave two trajectories")
    _restart(twin)
    _same(env, results, _play(twin, actions)[0], "sample_actions changed the episodes")
    head = slice(small.number)
    replay = (_restart(small), _play(small, [_rows(action, head) for action in actions])[0])
    _same(env, _rows((first, results), head), replay, "a row depends on the number of environments")

    def beginnings(seed: int) -> Tree:
        return (_restart(env, seed), *[_reset(env) for _ in range(2)])

    zero, one = beginnings(0), beginnings(1)
    differ = functools.partial(difference, grows=env.info.metrics.grows)
    if all(differ(_rows(zero, a), _rows(zero, b)) for a in range(_ROWS) for b in range(a)):
        shifted = differ(_rows(zero, slice(1, None)), _rows(one, slice(-1)))
        require(bool(shifted), "seed 1 plays the episodes of seed 0, one row further on")


def _bad_input(env: Env, twin: Env, repeats: bool) -> None:
    before = _restart(env)
    _restart(twin)
    action = _copy(twin.sample_actions())
    calls: dict[str, Callable[[], Any]] = {
        "a mask of integers": lambda: env.step_all(torch.ones(_ROWS).long(), action),
        "a mask of the wrong length": lambda: env.reset_all([True] * (_ROWS + 1)),
        "an action with a row missing": lambda: env.step_all(None, _rows(action, slice(1, None))),
        "seeds of the wrong length": lambda: env.reset_all(seeds=[1]),
    }
    if env._batch.validates:
        spoiled = _spoiled(env, action, _mask(env, _ROWS - 1))
        calls["an action outside the space"] = lambda: env.step_all(None, spoiled)
    for what, call in calls.items():
        _refuses(call, what)
    if repeats:
        _same(
            env, _step(twin, None, action), _step(env, None, action), "a refused call moved a row"
        )
        _far_actions(env, twin)
    else:
        _same(env, before, _reset(env, _mask(env)), "a refused call moved a row")
    _forbidden_actions(env)


def _far_actions(env: Env, twin: Env) -> None:
    def far(leaf: ActionLeaf, tensor: Tensor) -> Tensor:
        bounded = leaf.continuous and bool(leaf.high.isfinite().all())
        return (leaf.high + leaf.high.abs() + 1).expand(leaf.shape) if bounded else tensor

    action = map_leaves(far, env._batch.actions.tree, twin.sample_actions())
    clipped = map_leaves(ActionLeaf.clip, env._batch.actions.tree, action)
    _same(env, _step(twin, None, clipped), _step(env, None, action), "an action was not clipped")


def _forbidden_actions(env: Env) -> None:
    info, actions = _restart(env)["info"], env._batch.actions
    masks = {leaf: leaf.legal_in(info.get("action_mask")) for leaf in actions.leaves}
    if any(legal is None or len(leaf.shape) > 2 for leaf, legal in masks.items()):
        return
    expected = torch.zeros_like(acting := info["agent_mask"])

    def forbidden(leaf: ActionLeaf) -> Tensor:
        legal: Any = masks[leaf]
        expected[:, leaf.leaf.columns] |= ~legal.all(-1)
        return legal.to(torch.uint8).argmin(-1) + leaf.low

    flags = _step(env, None, map_leaves(forbidden, actions.tree))["info"]["invalid_action"]
    _same(env, flags[acting], expected[acting], "invalid_action does not follow action_mask")


def _snapshots(env: Env, twin: Env, repeats: bool) -> None:
    _restart(env)
    for _ in range(_SHORT):
        now = _step(env, _mask(env, 0, 1, 2), env.sample_actions())
    try:
        snapshot = env.snapshot()
    except NotImplementedError:
        return
    for name, tensor in snapshot.items():
        require(
            isinstance(tensor, Tensor) and tensor.shape[:1] == (_ROWS,), f"{name} has no E axis"
        )
    stored = io.BytesIO()
    torch.save(snapshot, stored)
    future = _play(env)[0]
    stored.seek(0)
    _same(env, snapshot, torch.load(stored, weights_only=True), "a later call changed the snapshot")
    for order in ([0, 1, 2, 3], [2, 2, 0, 3]):
        _restart(twin, seed=1)
        restored = _reset(twin, state=_rows(snapshot, order))
        _same(env, _rows(_seen(now), order), restored, "restored rows look different")
        # What all rows share, such as running statistics, breaks rule 3 and may have gone on.
        own = {name: kept for name, kept in twin.snapshot().items() if repeats or kept.stride(0)}
        stored_rows = _rows({name: snapshot[name] for name in own}, order)
        _same(env, stored_rows, own, "restoring changed the state")
        if repeats:
            _same(env, _rows(future, order), _play(twin)[0], "restored rows went on differently")
    before, mask = _reset(twin), _mask(twin, 1)
    after = _reset(twin, mask, state=snapshot)
    _same(env, _rows(before, ~mask), _rows(after, ~mask), "a masked-out row was restored")
