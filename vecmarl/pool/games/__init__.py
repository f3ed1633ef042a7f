"""The factories behind the games' names in `make`."""

POOL_OPTIONS = ("n_workers", "timeout", "on_failure", "python", "device", "copy", "reseed")
