"""Searching part of a sorted array, without making a view of it."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.compiler import inline


@inline
def count_up_to(values: np.ndarray, first: int, count: int, limit: Any) -> int:
    """How many of the sorted `values[first : first + count]` are at most `limit`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[first + middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low
