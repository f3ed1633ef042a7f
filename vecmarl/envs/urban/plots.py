"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the figure."""

from typing import Any

import numpy as np
from matplotlib import colors, pyplot
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection
from numpy.typing import ArrayLike

from vecmarl import VectorizedEnvironment
from vecmarl.envs.urban import picture as style
from vecmarl.envs.urban import radio
from vecmarl.envs.urban.checks import check_rows
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.cities.footprints import Footprints
from vecmarl.envs.urban.cities.grid import Grid
from vecmarl.envs.urban.env import UrbanUAV

__all__ = ["plot_3d", "plot_city", "plot_radio_map"]

_SAMPLES = 1000
_MOST_BOXES, _MOST_WALLS, _COARSE_CELLS = 5000, 200_000, 70
# The corners of a box's roof and four walls, as indices into [x0, y0, x1, y1, height, 0].
_FACES = [
    [[0, 1, 4], [2, 1, 4], [2, 3, 4], [0, 3, 4]],
    *[[[0, y, 5], [2, y, 5], [2, y, 4], [0, y, 4]] for y in (1, 3)],
    *[[[x, 1, 5], [x, 3, 5], [x, 3, 4], [x, 1, 4]] for x in (0, 2)],
]
_FACE_LIGHT = np.array([1.0, 0.85, 0.85, 0.7, 0.7])


def plot_city(city: City, ax: Any = None) -> Figure:
    """The heights of the roofs, from above."""
    heights = _coarsened(city, _SAMPLES).heights
    shades = np.divide([style.LOW_ROOF, style.HIGH_ROOF], 255)
    scale = colors.LinearSegmentedColormap.from_list("roofs", shades)
    ax = _map(ax, city, np.ma.masked_equal(heights, 0), "height (m)", cmap=scale, vmin=0)
    ax.set_facecolor(np.divide(style.STREET, 255))
    ax.set_title(f"{city.built_share:.0%} built, mean height {city.mean_height:.0f} m")
    return ax.figure


def plot_radio_map(city: City, uavs: ArrayLike, ax: Any = None, **link: Any) -> Figure:
    """`radio.sinr_map(city, uavs, **link)`, with the share of the open ground at 0 dB or more."""
    uavs = check_rows("uavs", uavs, "x, y, z").numpy()
    sinr = radio.sinr_map(city, uavs, **link).numpy()
    ax = _map(ax, city, sinr, "SINR (dB)", cmap="viridis", vmin=-10, vmax=30)
    ax.set_facecolor(np.divide(style.LOW_ROOF, 255))
    ax.scatter(uavs[:, 0], uavs[:, 1], 90, "white", marker="^", edgecolors=style.INK)
    covered = (sinr >= 0).sum() / max(1, np.isfinite(sinr).sum())
    ax.set_title(f"{covered:.0%} of the open ground at 0 dB or more")
    return ax.figure


def plot_3d(env: VectorizedEnvironment, index: int = 0, ax: Any = None) -> Figure:
    """One environment as it is now: buildings, UAVs, trails, users, links and goals.

    `ax` must have `projection="3d"`. UAVs and links are drawn over the buildings.
    """
    if not isinstance(env := getattr(env, "unwrapped", env), UrbanUAV):
        raise TypeError(f"env must be an UrbanUAV, got {type(env).__name__}")
    city, scene = env.city(index), style.Scene.of(env.inspect_row(index)[1])
    if ax is None:
        ax = pyplot.figure(figsize=(8, 6), layout="constrained").add_subplot(projection="3d")
    ax.computed_zorder = False
    ax.add_collection3d(_blocks(city))
    linked = np.where(scene.links.any(0), style.SEEN, style.UNSEEN)
    ax.scatter(*scene.users.T, s=10, c=linked, depthshade=False, zorder=2)
    for uav, trail in enumerate(scene.trails):
        colour = style.uav_colour(uav)
        links = [[trail[-1], user] for user in scene.users[scene.links[uav]]]
        if links:
            ax.add_collection3d(Line3DCollection(links, colors=colour, linewidths=0.5, alpha=0.4))
        ax.plot(*trail.T, color=colour, linewidth=2, zorder=3)
        edge = style.CRASH if scene.collided[uav] else "white"
        ax.scatter(*trail[-1], s=90, color=colour, edgecolors=edge, linewidths=1.5, zorder=4)
        ax.scatter(*scene.goals[uav : uav + 1].T, s=140, color=colour, marker="*", zorder=4)
    x, y, z = city.size
    ax.set(xlim=(-x / 2, x / 2), ylim=(-y / 2, y / 2), zlim=(0, z))
    ax.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)")
    ax.set_box_aspect(city.size, zoom=0.9)
    ax.locator_params(nbins=4)
    return ax.figure


def _map(ax: Any, city: City, values: np.ndarray, label: str, **colouring: Any) -> Any:
    if ax is None:
        ax = pyplot.figure(figsize=(6, 5), layout="constrained").add_subplot()
    x, y, _ = city.size
    extent = (-x / 2, x / 2, -y / 2, y / 2)
    image = ax.imshow(values.T, origin="lower", extent=extent, interpolation="nearest", **colouring)
    ax.figure.colorbar(image, ax=ax, label=label)
    ax.set(xlabel="x (m)", ylabel="y (m)")
    return ax


def _coarsened(city: City, cells: int) -> Grid:
    x, y = (np.linspace(-side / 2, side / 2, cells + 1) for side in city.size[:2])
    return Grid(x, y, city.heights_at((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2))


def _blocks(city: City) -> Poly3DCollection:
    if city.footprints is not None and 0 < len(city.footprints.walls) <= _MOST_WALLS:
        return _prisms(city.footprints, city.size[2])
    boxes = city.boxes.numpy()
    if len(boxes) > _MOST_BOXES:  # Matplotlib sorts every face for every frame
        boxes = _coarsened(city, _COARSE_CELLS).rectangles(built=True)
    faces = np.pad(boxes, [(0, 0), (0, 1)])[:, _FACES].reshape(-1, 4, 3)
    roofs = style.ground_colours(boxes[:, 4], city.size[2]) / 255
    shades = (roofs[:, None] * _FACE_LIGHT[:, None]).reshape(-1, 3)
    return Poly3DCollection(faces, facecolors=shades, zorder=0)


def _prisms(footprints: Footprints, ceiling: float) -> Poly3DCollection:
    x0, y0, x1, y1, height, _ = footprints.walls.T
    corners = [[x0, y0, 0 * height], [x1, y1, 0 * height], [x1, y1, height], [x0, y0, height]]
    light = 0.7 + 0.15 * np.cos(np.arctan2(y1 - y0, x1 - x0)) ** 2
    # Matplotlib pads every face to the longest, so a roof is drawn as several of four corners.
    roofs = footprints.roofs()
    faces = np.concatenate([np.transpose(corners, (2, 0, 1)), roofs])
    shades = style.ground_colours(faces[:, 2, 2], ceiling) / 255
    shades[: len(light)] *= light[:, None]
    return Poly3DCollection(faces, facecolors=shades, edgecolors=shades, linewidths=0.3, zorder=0)
