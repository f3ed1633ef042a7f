"""The factories behind the games' names in `make`."""

from typing import Any

from vecmarl.pool.pool import Pool

POOL_OPTIONS = ("n_workers", "timeout", "on_failure", "python", "device", "copy", "reseed")


def game_pool(backend: str, n_envs: int, seed: int | None, pool: Any, keywords: Any) -> Pool:
    return Pool(f"vecmarl.backends.{backend}", n_envs, seed=seed, env_kwargs=keywords, **pool)
