"""`make("unity")`."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vecmarl.core.errors import (
    check_choice,
    check_flag,
    check_integer,
    check_keywords,
    check_number,
)
from vecmarl.pool.games import POOL_OPTIONS, configured
from vecmarl.pool.pool import Pool

_MAX_AGENTS = 10_000
_INT32_MAX = 2**31 - 1
_FLOAT32_MAX = 3.4e38


def unity(
    n_envs: int = 1,
    seed: int | None = None,
    *,
    file_name: str | os.PathLike[str] | None = None,
    registered_name: str | None = None,
    manifest: str | os.PathLike[str] | None = None,
    editor_port: int = 5004,
    no_graphics: bool = False,
    additional_args: Sequence[str] = (),
    num_areas: int = 1,
    time_scale: float | None = None,
    capture_frame_rate: int | None = None,
    target_frame_rate: int | None = None,
    parameters: Mapping[str, float] | None = None,
    side_channels: Sequence[str] = (),
    max_agents: Mapping[str, int] | None = None,
    group_map: Mapping[str, Sequence[str]] | None = None,
    categorical_actions: bool = True,
    ends: str = "all",
    horizon: int | None = None,
    relaunch_on_reset: bool = False,
    **pool: Any,
) -> Pool:
    """One Unity player for each environment. `docs/games.md` explains the options."""
    given = dict(locals())
    own = {name: given[name] for name in inspect.getfullargspec(unity).kwonlyargs}
    check_keywords(pool, [*POOL_OPTIONS, *own])
    if file_name is not None and registered_name is not None:
        raise ValueError("give file_name or registered_name, not both")
    is_editor = file_name is None and registered_name is None
    if check_flag("relaunch_on_reset", relaunch_on_reset) and is_editor:
        raise ValueError("the Editor cannot be relaunched: give a build, or use ends='never'")
    if is_editor and n_envs != 1:
        raise ValueError(
            f"the Editor runs one environment, not {n_envs}: give file_name or registered_name"
        )
    if manifest is not None and registered_name is None:
        raise ValueError("manifest lists registry names, so it needs a registered_name")
    keywords = {
        "player": {
            "file_name": None if file_name is None else os.path.expanduser(file_name),
            "editor_port": check_integer("editor_port", editor_port, 1, 65535),
            "no_graphics": check_flag("no_graphics", no_graphics),
            "additional_args": _texts("additional_args", additional_args),
            "num_areas": check_integer("num_areas", num_areas, 1, _INT32_MAX),
        },
        "registered_name": registered_name,
        "manifest": None if manifest is None else os.fspath(manifest),
        "engine": {
            # The engine would raise a lower scale to 1 without a word.
            **_setting(check_number, "time_scale", time_scale, 1, _FLOAT32_MAX),
            **_setting(check_integer, "capture_frame_rate", capture_frame_rate, 0, _INT32_MAX),
            **_setting(check_integer, "target_frame_rate", target_frame_rate, -1, _INT32_MAX),
        },
        "parameters": {
            name: check_number(f"parameters[{name!r}]", value)
            for name, value in _named("parameters", parameters).items()
        },
        "side_channels": _texts("side_channels", side_channels),
        "max_agents": {
            name: check_integer(f"max_agents[{name!r}]", count, 1, _MAX_AGENTS)
            for name, count in _named("max_agents", max_agents).items()
        },
        "group_map": {
            name: _texts(f"group_map[{name!r}]", members)
            for name, members in _named("group_map", group_map).items()
        },
        "categorical_actions": check_flag("categorical_actions", categorical_actions),
        "ends": check_choice("ends", ends, ("all", "never")),
        "horizon": None if horizon is None else check_integer("horizon", horizon, 1),
        "relaunch_on_reset": bool(relaunch_on_reset),
        "timeout": _timeout(pool),
    }
    pool.setdefault("n_workers", n_envs)
    env_fn = "vecmarl.backends.unity.backend:UnityBackend"
    return configured(Pool(env_fn, n_envs, seed=seed, env_kwargs=keywords, **pool), own)


def _timeout(pool: Mapping[str, Any]) -> float | None:
    if pool.get("n_workers") == 0:
        return None
    default = inspect.signature(Pool).parameters["timeout"].default
    return check_number("timeout", pool.get("timeout", default))


def _setting(
    check: Callable[..., float], name: str, value: Any, *limits: float
) -> dict[str, float]:
    return {} if value is None else {name: check(name, value, *limits)}


def _texts(name: str, value: object) -> list[str]:
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        raise TypeError(f"{name} must be a list of strings, got {value!r:.80}")
    return list(value)


def _named(name: str, value: object) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"{name} must be a dict by name, got {value!r:.80}")
    return value
