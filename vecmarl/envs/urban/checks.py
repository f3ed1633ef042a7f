"""Checks on the arrays and sizes that users bring."""

import torch
from torch import Tensor

from vecmarl.core.errors import check_number
from vecmarl.core.masks import as_tensor

MAX_SIDE = 100_000.0
Size = tuple[float, float, float]


def check_positive(name: str, value: float, high: float = 1e15) -> float:
    if check_number(name, value, 0, high) == 0:
        raise ValueError(f"{name} must be above 0")
    return float(value)


def check_size(name: str, size: object) -> Size:
    sides = real_tensor(name, size)
    if sides.shape != (3,):
        raise ValueError(f"{name} must be (x, y, z) in metres, got {size!r:.80}")
    x, y, z = (check_positive(name, side, MAX_SIDE) for side in sides.tolist())
    return x, y, z


def ceiling_over(tallest: float) -> float:
    """Where none is given."""
    return max(200.0, tallest + 20)


def real_tensor(name: str, value: object) -> Tensor:
    """Finite real numbers, in the type that they came in."""
    tensor = as_tensor(name, value)
    if tensor.is_complex() or tensor.dtype == torch.bool:
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    finite = tensor.isfinite()
    if not finite.all():
        place = (~finite).flatten().byte().argmax()
        where = [int(index) for index in torch.unravel_index(place, tensor.shape)]
        raise ValueError(f"{name} must be finite, and holds NaN or infinity at {where}")
    return tensor


def check_rows(name: str, value: object, columns: str) -> Tensor:
    """float32 rows on the CPU. `columns` names them, between commas."""
    rows, width = real_tensor(name, value), len(columns.split(","))
    if rows.shape == (0,):
        rows = rows.reshape(0, width)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{name} must be rows of [{columns}], got shape {tuple(rows.shape)}")
    return rows.to("cpu", torch.float32, copy=True).contiguous()


def refuse_rows(name: str, rows: Tensor, faulty: Tensor, fault: str) -> None:
    if faulty.any():
        first = int(faulty.nonzero()[0])
        values = ", ".join(f"{value:g}" for value in rows[first].tolist())
        raise ValueError(f"{name}[{first}] = [{values}] {fault}")


def check_order(task: object, least: str, most: str) -> None:
    if getattr(task, least) > getattr(task, most):
        raise ValueError(f"{least} must not be above {most}, which is {getattr(task, most)}")
