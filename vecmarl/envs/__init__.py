"""The native simulators, each loaded on first use."""

from vecmarl.core.lazy import submodules

__getattr__ = submodules(__name__, "battle", "rideshare", "urban")
