"""A vecmarl environment as other libraries see it. Each module loads on first use."""

from vecmarl.core.lazy import on_first_use

__getattr__ = on_first_use(
    __name__, "gymnasium", "mushroom", "pettingzoo", "sb3", "smac", "torchrl"
)
