"""`Flatten`'s scaling as compiled code, from `source` `[E, A, N]` into `flat` `[E, A, D]`."""

import numpy as np

from vecmarl.core.kernels import kernel


@kernel
def scale(
    rows: np.ndarray,
    source: np.ndarray,
    centre: np.ndarray,
    span: np.ndarray,
    flat: np.ndarray,
    start: int,
) -> None:
    for env in rows:
        for agent in range(source.shape[1]):
            values, target = source[env, agent], flat[env, agent, start:]
            for i in range(len(values)):
                target[i] = (np.float32(values[i]) - centre[i]) / span[i]


@kernel
def scale_table(
    rows: np.ndarray,
    source: np.ndarray,
    centre: np.ndarray,
    span: np.ndarray,
    flat: np.ndarray,
    start: int,
    row_size: int,
    padding: int,
) -> None:
    """Stops at the first row that was padding and still is."""
    for env in rows:
        for agent in range(source.shape[1]):
            values, target = source[env, agent], flat[env, agent, start:]
            used = 0
            while used < len(values) and (values[used] != padding or target[used] != -1):
                used += row_size
            for i in range(used):
                scaled = (np.float32(values[i]) - centre[i]) / span[i]
                target[i] = np.float32(-1) if values[i] == np.int32(padding) else scaled
