"""MushroomRL 1.10 and 2.0: an environment for their cores, and a vectorized core for 1.10."""

from vecmarl.core.errors import import_extra

import_extra("mushroom_rl.core", "mushroom")

from vecmarl.adapters.mushroom._core import VectorCore  # noqa: E402
from vecmarl.adapters.mushroom._environment import to_mushroom  # noqa: E402
from vecmarl.adapters.mushroom._masks import MaskedEpsGreedy, MaskedNetwork, WithMasks  # noqa: E402
from vecmarl.adapters.mushroom._samples import shared_info  # noqa: E402

__all__ = [
    "MaskedEpsGreedy",
    "MaskedNetwork",
    "VectorCore",
    "WithMasks",
    "shared_info",
    "to_mushroom",
]
