"""`make("smac")`, `make("smacv2")` and `make("smaclite")`."""

from typing import Any

from vecmarl.core.errors import check_integer, check_keywords
from vecmarl.pool.games import POOL_OPTIONS, game_pool
from vecmarl.pool.pool import Pool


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
    check_keywords(options, [*POOL_OPTIONS, *own])
    limit = check_integer("episode_limit", episode_limit, 1)
    return _battles("SmacLite", n_envs, seed, dict(options, map_name=map_name, episode_limit=limit))


def _battles(backend: str, n_envs: int, seed: int | None, options: dict[str, Any]) -> Pool:
    pool = {name: options.pop(name) for name in POOL_OPTIONS if name in options}
    return game_pool(f"smac:{backend}", n_envs, seed, pool, options)
