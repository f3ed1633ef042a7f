"""Overcooked, by the rules of overcooked-ai 1.1.0."""

from vecmarl.envs.overcooked.env import Overcooked

__all__ = ["Overcooked"]
