"""One batch of environments over several Ray actors."""

from vecmarl.core.errors import import_extra

import_extra("ray", "ray")

from vecmarl.distributed.sharded import Sharded  # noqa: E402

__all__ = ["Sharded"]
