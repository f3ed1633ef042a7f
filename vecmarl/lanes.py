"""Vector instructions for rules that need all the speed. `core/kernels/lanes.py` has them."""

from vecmarl.core.kernels.lanes import *  # noqa: F403
