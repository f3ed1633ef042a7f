"""Level-based foraging, by the rules of lbforaging 2.0.0."""

from vecmarl.envs.lbf.env import Foraging

__all__ = ["Foraging"]
