"""A vecmarl environment as other libraries see it. Each module loads on first use."""

from vecmarl.core.lazy import submodules

__getattr__ = submodules(__name__, "gymnasium", "mushroom", "pettingzoo", "sb3", "smac", "torchrl")
