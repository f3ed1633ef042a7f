"""Matplotlib figures of rideshare."""

from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from vecmarl import VectorizedEnvironment
from vecmarl.envs.rideshare.columns import PAD
from vecmarl.envs.rideshare.env import Rideshare
from vecmarl.envs.rideshare.picture import INK, LINES, WAITING, Scene

__all__ = ["plot_state"]

_CARS_ACROSS = 24  # that fit side by side along the grid's longer side


def plot_state(env: VectorizedEnvironment, index: int = 0, ax: Any = None) -> Figure:
    """One environment as it is now, on `ax` or on a new figure.

    Each driver has a number and, up to 20, a colour. Cars that would hide each other stand apart,
    tied to their cell by a thin line.
    """
    if not isinstance(inner := getattr(env, "unwrapped", env), Rideshare):
        raise TypeError(f"env must be a Rideshare, got {type(inner).__name__}")
    scene = Scene.of(*inner.inspect_row(index))
    if ax is None:
        ax = pyplot.figure(figsize=(7.5, 7.5), layout="constrained").add_subplot()
    cells = np.round(np.array(scene.cars, float))
    cars, colours = _parked(cells, scene), _colours(len(cells))
    ax.add_collection(LineCollection(list(np.stack([cells, cars], 1)), colors=INK, linewidths=0.6))
    waiting = [trip.start for trip in scene.standing if trip.driver == PAD]
    ax.scatter(*np.reshape(waiting, (-1, 2)).T, 14, WAITING, linewidths=0, zorder=2)
    fetched = [(trip.driver, trip.start) for trip in scene.standing if trip.driver != PAD]
    carried = [(trip.driver, trip.goal) for trip in scene.riding]
    for errands, style, marker in ((fetched, ":", "o"), (carried, "-", "D")):
        drivers = [driver for driver, _ in errands]
        ends = np.reshape([end for _, end in errands], (-1, 2))
        lines = list(np.stack([cars[drivers], ends], 1))
        ax.add_collection(
            LineCollection(lines, colors=colours[drivers], linestyles=style, lw=1, alpha=0.6)
        )
        ax.scatter(
            *ends.T, 26, colours[drivers], marker=marker, edgecolors=INK, linewidths=0.5, zorder=3
        )
    ax.scatter(*cars.T, 210, colours, marker="s", edgecolors=INK, linewidths=0.8, zorder=4)
    label = {"size": 8, "weight": "bold", "ha": "center", "va": "center_baseline", "zorder": 5}
    for driver, (place, colour) in enumerate(zip(cars, colours)):
        ink = INK if colour @ [0.3, 0.6, 0.1] > 0.55 else "white"
        ax.text(*place, driver + 1, color=ink, **label)
    _frame(ax, scene, cars)
    return ax.figure


def _colours(count: int) -> np.ndarray:
    """The ten dark ones come first."""
    pairs = colormaps["tab20"](np.arange(20))[:, :3]
    return np.resize(np.vstack([pairs[::2], pairs[1::2]]), (count, 3))


def _parked(cells: np.ndarray, scene: Scene) -> np.ndarray:
    """Each car takes the nearest bay that no other overlaps, on a lattice about its cell."""
    pitch, reach = max(scene.rows, scene.columns) / _CARS_ACROSS, int(len(cells) ** 0.5) + 1
    bays = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T[:, ::-1]
    bays = bays[np.argsort((bays**2).sum(1), kind="stable")][:200] * pitch
    cars = cells.copy()
    for car, cell in enumerate(cells):
        gaps = np.abs(cell + bays[:, None] - cars[:car]).max(2).min(1, initial=np.inf)
        cars[car] += bays[(gaps > 0.99 * pitch).argmax()]
    return cars


def _frame(ax: Any, scene: Scene, cars: np.ndarray) -> None:
    room = max(scene.rows, scene.columns) / _CARS_ACROSS * 0.6
    low = np.minimum(cars.min(0) - room, -0.5)
    high = np.maximum(cars.max(0) + room, [scene.columns - 0.5, scene.rows - 0.5])
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), xlabel="x", ylabel="y", aspect=1)
    ax.set_title(f"{scene.time}    {scene.counts}", size=11)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(color=LINES)
    ax.set_axisbelow(True)
    marks: dict[str, Any] = {
        "driver": {"marker": "s", "linestyle": "", "markersize": 9},
        "waiting": {"marker": "o", "linestyle": "", "color": WAITING, "markersize": 4},
        "accepted": {"marker": "o", "linestyle": ":"},
        "rider's destination": {"marker": "D", "markersize": 5},
    }
    handles = [Line2D([], [], label=k, **{"color": "C0", **v}) for k, v in marks.items()]
    ax.legend(
        handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=4, frameon=False
    )
