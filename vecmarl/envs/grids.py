"""A grid that a user has drawn in letters."""

from typing import Any

import numpy as np

from vecmarl.toolkit import check_integer

LONGEST_SIDE = 256


def read_grid(name: str, given: Any, letters: str) -> np.ndarray:
    """Capitals `[rows, columns]`, from one text or a list of lines. Outer blanks do not count."""
    lines = given.splitlines() if isinstance(given, str) else given
    try:
        lines = [text for line in lines if (text := "".join(line).strip().upper())]
    except TypeError:
        raise TypeError(f"{name} must be text or a list of lines, got {given!r:.80}") from None
    check_integer(f"the number of {name}'s lines", len(lines), 1, LONGEST_SIDE)
    width = check_integer(f"the length of {name}'s lines", len(lines[0]), 1, LONGEST_SIDE)
    for number, line in enumerate(lines, 1):
        if len(line) != width:
            raise ValueError(
                f"line {number} of {name} has {len(line)} cells, and line 1 has {width}"
            )
        if strays := set(line) - set(letters):
            raise ValueError(f"line {number} of {name} has {min(strays)!r}: use only {letters!r}")
    return np.array([list(line) for line in lines])
