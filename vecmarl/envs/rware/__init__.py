"""The multi-robot warehouse, by the rules of rware 2.0.0."""

from vecmarl.envs.rware.env import Warehouse

__all__ = ["Warehouse"]
