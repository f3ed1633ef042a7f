"""The nine classic tasks of the multi-agent particle environment, by the rules of mpe2 1.2.0."""

from vecmarl.envs.mpe.env import MPE

__all__ = ["MPE"]
