"""The native simulators, each loaded on first use."""

from vecmarl.core.lazy import on_first_use

__getattr__ = on_first_use(
    __name__, "battle", "lbf", "mpe", "overcooked", "rideshare", "rware", "urban"
)
