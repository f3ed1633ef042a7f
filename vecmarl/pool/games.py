"""The factories behind `make("unity")`, `"smac"`, `"smacv2"` and `"smaclite"`."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from vecmarl.core.errors import (
    check_choice,
    check_flag,
    check_integer,
    check_keywords,
    check_number,
)
from vecmarl.pool.pool import Pool

_POOL_OPTIONS = ("n_workers", "timeout", "on_failure", "python", "device", "copy")
_MAX_AGENTS = 10_000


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
    time_scale: float | None = None,
    parameters: Mapping[str, float] | None = None,
    side_channels: Sequence[str] = (),
    max_agents: Mapping[str, int] | None = None,
    group_map: Mapping[str, Sequence[str]] | None = None,
    categorical_actions: bool = True,
    ends: str = "all",
    horizon: int | None = None,
    **pool: Any,
) -> Pool:
    """One Unity player for each environment. `docs/unity.md` explains the options."""
    check_keywords(pool, [*_POOL_OPTIONS, *inspect.getfullargspec(unity).kwonlyargs])
    if file_name is not None and registered_name is not None:
        raise ValueError("give file_name or registered_name, not both")
    if file_name is None and registered_name is None and n_envs != 1:
        raise ValueError(
            f"the Editor runs one environment, not {n_envs}: give file_name or registered_name"
        )
    if manifest is not None and registered_name is None:
        raise ValueError("manifest lists registry names, so it needs a registered_name")
    scene = {
        "file_name": None if file_name is None else os.path.expanduser(file_name),
        "registered_name": registered_name,
        "manifest": None if manifest is None else os.fspath(manifest),
        "editor_port": check_integer("editor_port", editor_port, 1, 65535),
        "no_graphics": check_flag("no_graphics", no_graphics),
        "additional_args": _texts("additional_args", additional_args),
        "time_scale": None if time_scale is None else check_number("time_scale", time_scale, 0),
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
    }
    return _pool("unity.scene:Scene", n_envs, seed, {"n_workers": n_envs, **pool}, scene)


def smac(n_envs: int = 1, seed: int | None = None, *, map_name: str = "8m", **options: Any) -> Pool:
    """One StarCraft II for each environment. Other options go to the pool or `StarCraft2Env`."""
    return _battles("Smac", n_envs, seed, {"n_workers": n_envs, "map_name": map_name, **options})


def smacv2(
    n_envs: int = 1, seed: int | None = None, *, map_name: str = "10gen_terran", **options: Any
) -> Pool:
    """As `smac`. Without a `capability_config`, five meet five in the paper's mix of units."""
    return _battles("SmacV2", n_envs, seed, {"n_workers": n_envs, "map_name": map_name, **options})


def smaclite(
    n_envs: int = 1,
    seed: int | None = None,
    *,
    map_name: str = "2s3z",
    episode_limit: int = 150,
    **options: Any,
) -> Pool:
    """SMAClite, which has no time limit of its own. `map_name="custom"` takes a `map_file`."""
    own = ("map_name", "episode_limit", "map_file", "use_cpp_rvo2")
    check_keywords(options, [*_POOL_OPTIONS, *own])
    limit = check_integer("episode_limit", episode_limit, 1)
    return _battles("SmacLite", n_envs, seed, dict(options, map_name=map_name, episode_limit=limit))


def _battles(backend: str, n_envs: int, seed: int | None, options: dict[str, Any]) -> Pool:
    pool = {name: options.pop(name) for name in _POOL_OPTIONS if name in options}
    return _pool(f"smac:{backend}", n_envs, seed, pool, options)


def _pool(backend: str, n_envs: int, seed: int | None, pool: Any, keywords: Any) -> Pool:
    return Pool(f"vecmarl.backends.{backend}", n_envs, seed=seed, env_kwargs=keywords, **pool)


def _texts(name: str, value: Any) -> list[str]:
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        raise TypeError(f"{name} must be a list of strings, got {value!r:.80}")
    return list(value)


def _named(name: str, value: Any) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"{name} must be a dict by name, got {value!r:.80}")
    return value
