"""GNU OpenMP does not survive a fork: a child would wait for ever for its parent's threads.

So a forked process runs torch and our kernels on one thread, as a DataLoader's workers do.
"""

import os
import sys
from pathlib import Path

import torch

_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux task
is_child = False


def _become_child() -> None:
    global is_child
    is_child = True
    torch.set_num_threads(1)


def watch() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_become_child)
    if sys.platform == "linux":  # the fork may have come before this import
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        if int(flags) & _FORKED_WITHOUT_EXEC:
            _become_child()
