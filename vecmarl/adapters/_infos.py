"""Gymnasium's form of a batch's `info`: each key beside a `_key` that says which rows have it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from vecmarl.core.reports import is_exact
from vecmarl.core.trees import Info


def marked(info: Info, present: np.ndarray) -> Info:
    """For values that are batched already."""
    nested = {k: marked(v, present) if isinstance(v, dict) else v for k, v in info.items()}
    return {**nested, **{f"_{key}": present.copy() for key in info}}


def gathered(infos: Mapping[int, Mapping[Any, Any]], n_envs: int) -> Info:
    """From some rows' own dicts, as `SyncVectorEnv` does it."""
    by_key: dict[Any, dict[int, Any]] = {}
    for env, info in infos.items():
        for key, value in info.items():
            by_key.setdefault(key, {})[env] = value
    batch: Info = {}
    for key, values in by_key.items():
        if key == "final_obs":
            batch[key] = objects(values, n_envs)
        elif all(isinstance(value, dict) for value in values.values()):
            batch[key] = gathered(values, n_envs)
        else:
            batch[key] = _column(values, n_envs)
        batch[f"_{key}"] = present = np.zeros(n_envs, bool)
        present[list(values)] = True
    return batch


def objects(values: Mapping[int, Any], n_envs: int) -> np.ndarray:
    column = np.full(n_envs, None, object)
    for env, value in values.items():
        column[env] = value
    return column


def _column(values: Mapping[int, Any], n_envs: int) -> np.ndarray:
    """The first row decides the type, unless that would alter another row's value."""
    first = next(iter(values.values()))
    if type(first) in (int, float, bool) or isinstance(first, (np.number, np.ndarray)):
        with suppress(ValueError, TypeError), np.errstate(all="ignore"):
            arrays = list(map(np.asarray, values.values()))
            joined = np.stack(arrays)
            for cast in (joined.astype(arrays[0].dtype), joined):
                if all(map(_keeps, cast, arrays)):
                    column = np.zeros((n_envs, *cast.shape[1:]), cast.dtype)
                    column[list(values)] = cast
                    return column
    return objects(values, n_envs)


def _keeps(cast: Any, original: np.ndarray) -> bool:
    return np.asarray(cast).dtype == original.dtype or is_exact(np.asarray(cast), original)
