"""From what an environment returns to arrays, with nothing broadcast, rounded or passed over."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vecmarl.core.reports import is_exact
from vecmarl.core.trees import Path, Tree, label


def put(view: np.ndarray, value: Any, name: str) -> None:
    """Writes `value`, which numpy would otherwise broadcast or round without a word."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers, got {value!r:.80}")
    if array.shape != view.shape:
        raise ValueError(f"{name} has shape {array.shape}, but its space declares {view.shape}")
    view[...] = array
    if array.dtype != view.dtype and view.dtype.kind != "f" and not (view == array).all():
        raise ValueError(f"{name} does not fit the {view.dtype} of its space: {value!r:.80}")


def as_reward(value: Any, hint: str = "") -> float:
    try:
        return float(np.asarray(value).item() if np.ndim(value) else value)
    except (TypeError, ValueError):
        raise TypeError(f"a reward must be one number, got {value!r:.80}{hint}") from None


def as_numbers(value: Any) -> np.ndarray | None:
    """The array of a value that a tensor can hold exactly."""
    is_list = isinstance(value, (list, tuple))
    if not (is_list or isinstance(value, (int, float, np.generic)) or hasattr(value, "__dlpack__")):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # ragged, or on another device
        return None
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or np.ma.isMaskedArray(value):
        return None
    if is_list and not (array.size and is_exact(array, np.array(value, object))):
        return None
    return array


def widened(kept: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """`kept` in a type that holds `new` as well, if there is one. It is copied only if need be."""
    if kept.dtype == new.dtype:
        return kept
    dtype = np.promote_types(kept.dtype, new.dtype)
    for array in (kept, new):
        may_round = dtype.kind == "f" and array.dtype.kind in "iu" and array.itemsize == 8
        if may_round and not is_exact(array.astype(dtype), array):
            return None
    return kept.astype(dtype, copy=False)


def writer(views: Tree, root: str, path: Path = ()) -> Callable[[Any], Any]:
    """A function that writes a value to `views`, and returns the parts that have no view.

    Those are a dict by key or position, or the value itself where there is no view at all.
    """
    name = label(root, path)
    if isinstance(views, np.ndarray):
        shape, dtype, ndarray = views.shape, views.dtype, np.ndarray

        def write_array(value: Any) -> None:
            if type(value) is ndarray and value.dtype is dtype and value.shape == shape:
                views[...] = value
            else:
                put(views, value, name)

        return write_array
    if not views:
        return lambda value: value
    keys = views if isinstance(views, dict) else range(len(views))
    parts = {key: writer(views[key], root, (*path, key)) for key in keys}

    def write_parts(value: Any) -> Any:
        rest = {}
        for key, write in parts.items():
            try:
                part = value[key]
            except (LookupError, TypeError):
                raise ValueError(f"{name} lacks the part {key!r} of its space") from None
            if (left := write(part)) is not None:
                rest[key] = left
        if isinstance(value, (Mapping, tuple, list)) and len(value) > len(parts):
            given = value.items() if isinstance(value, Mapping) else enumerate(value)
            rest.update((key, part) for key, part in given if key not in parts)
        return rest or None

    return write_parts
