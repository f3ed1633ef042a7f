"""`make("smac")`, `make("smacv2")` and `make("smaclite")`."""

from typing import Any

from vecmarl.core.errors import check_integer, check_keywords, check_number
from vecmarl.pool.games import POOL_OPTIONS, configured
from vecmarl.pool.pool import Pool

_LAUNCH_SECONDS = 360.0  # as in pysc2
_LONGEST_LAUNCH_SECONDS = 1_000_000


def smac(n_envs: int = 1, seed: int | None = None, *, map_name: str = "8m", **options: Any) -> Pool:
    """One StarCraft II for each environment. Other options go to the pool or `StarCraft2Env`.

    `launch_timeout` is the seconds for each start of the game: 360, or `timeout` if that is more.
    """
    return _games("Smac", n_envs, seed, map_name=map_name, **options)


def smacv2(
    n_envs: int = 1, seed: int | None = None, *, map_name: str = "10gen_terran", **options: Any
) -> Pool:
    """As `smac`. Options that are left out are those of the published benchmark, at 5 v 5."""
    return _games("SmacV2", n_envs, seed, map_name=map_name, **options)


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
    check_keywords(options, [*POOL_OPTIONS, *own])
    limit = check_integer("episode_limit", episode_limit, 1)
    return _battles("SmacLite", n_envs, seed, dict(options, map_name=map_name, episode_limit=limit))


def _games(
    backend: str, n_envs: int, seed: int | None, launch_timeout: Any = None, **options: Any
) -> Pool:
    if launch_timeout is None:
        timeout = check_number("timeout", options.get("timeout", 0))
        launch_timeout = min(max(_LAUNCH_SECONDS, timeout), _LONGEST_LAUNCH_SECONDS)
    seconds = check_number("launch_timeout", launch_timeout, 0.001, _LONGEST_LAUNCH_SECONDS)
    options = {"n_workers": n_envs, "launch_timeout": seconds, **options}
    return _battles(backend, n_envs, seed, options)


def _battles(backend: str, n_envs: int, seed: int | None, options: dict[str, Any]) -> Pool:
    pool = {name: options.pop(name) for name in POOL_OPTIONS if name in options}
    env_fn = f"vecmarl.backends.smac:{backend}"
    return configured(Pool(env_fn, n_envs, seed=seed, env_kwargs=options, **pool), options)
