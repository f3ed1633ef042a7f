"""The factories behind the games' names in `make`."""

from collections.abc import Mapping
from typing import Any

from vecmarl.pool.pool import Pool

POOL_OPTIONS = ["n_workers", "timeout", "on_failure", "python", "device", "copy"]
POOL_OPTIONS += ["reseed", "discount"]


def configured(pool: Pool, own: Mapping[str, Any]) -> Pool:
    """With the options of `make` as its `config`, in place of the backend's."""
    pool.config = {**own, **{n: value for n, value in pool.config.items() if n in POOL_OPTIONS}}
    return pool
