"""Rays in the cities that a user gave."""

import math

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.masks import on_host
from vecmarl.envs.urban.cities.atlas import Atlas
from vecmarl.envs.urban.cities.grid import SLACK
from vecmarl.envs.urban.tensor.skyline import Skyline, in_turns
from vecmarl.envs.urban.tensor.walls import Walls

_MANY_EDGES = 100  # from which a CPU is faster by walls


class DeviceAtlas:
    """An `Atlas` on a device, with what bounds the work of a ray."""

    def __init__(self, atlas: Atlas, size: tuple[float, ...], device: torch.device) -> None:
        self.layout, self.edges, self.roofs = (
            t.to(device) for t in (atlas.layout, atlas.edges, atlas.roofs)
        )
        self.table, self.has_polygons = Walls(atlas.table, size, device), atlas.has_polygons
        self.all_have_walls = bool(atlas.table.bins[:, 1].all())
        counts = atlas.layout[:, 2:4] + 1
        tables = torch.repeat_interleave(counts.flatten())
        self.edge_keys = _search_keys(atlas.edges, tables).to(device)
        axes = np.split(atlas.edges.numpy(), counts.flatten().cumsum(0)[:-1].tolist())
        self.side = max(float(edges[-1] - edges[0]) for edges in axes)
        self.most_edges = counts.amax(0).tolist()
        self.narrowest = max(1e-9, min(float(np.diff(edges).min()) for edges in axes))


class AtlasSkyline(Skyline):
    """Along each axis the ground is cut into strips, and a pair of strips has one roof height.

    Polygons lie on no such grid. Boxes keep to it where their walls would cost a host sync.
    """

    def __init__(self, atlas: DeviceAtlas, city: Tensor) -> None:
        self._atlas, self._city = atlas, city[:, None, None]
        layout = atlas.layout[self._city].unbind(-1)
        self._first_edge, self._count, self._first_roof = layout[:2], layout[2:4], layout[4]

    def first_hit(self, start: Tensor, delta: Tensor, reach: float = math.inf) -> Tensor:
        atlas, city = self._atlas, self._city[:, 0, 0]
        if atlas.all_have_walls and max(atlas.most_edges) > _MANY_EDGES and on_host(start):
            return atlas.table.first_hit(city, start, delta)
        x, y, z = start.split(1, -1)
        first = (z >= self.roof(self.strip(0, x), self.strip(1, y)))[..., 0].to(start.dtype)
        for axis in (0, 1):
            most_walls = math.floor(min(atlas.most_edges[axis], reach / atlas.narrowest + 2))
            for skip in in_turns(most_walls, first):
                first = first.minimum(self._wall_hits(axis, start, delta, skip).amin(-1))
        if atlas.has_polygons:
            first = first.minimum(atlas.table.first_hit(city, start, delta))
        return first

    def _wall_hits(self, axis: int, start: Tensor, delta: Tensor, skip: Tensor) -> Tensor:
        origin, step = start.split(1, -1), delta.split(1, -1)
        other, forward = 1 - axis, step[axis] > 0
        entered = self.strip(axis, origin[axis]) + torch.where(forward, skip + 1, -skip - 1)
        edge = (entered + ~forward).clamp(min=0).minimum(self._count[axis])
        wall = self._atlas.edges[self._first_edge[axis] + edge]
        share = ((wall - origin[axis]).abs() / step[axis].abs()).nan_to_num(1.0).clamp(max=1)
        nudged = origin[other] + SLACK * self._atlas.side * step[other].sign()
        beside = self.strip(other, nudged + share * step[other])
        roof = self.roof(beside, entered) if axis else self.roof(entered, beside)
        return torch.where(origin[2] + share * step[2] < roof, share, 1.0)

    def strip(self, axis: int, coordinate: Tensor) -> Tensor:
        keys = _search_keys(coordinate, 2 * self._city + axis).contiguous()
        after = torch.searchsorted(self._atlas.edge_keys, keys, right=True)
        return after - (self._first_edge[axis] + 1)

    def roof(self, strip_x: Tensor, strip_y: Tensor) -> Tensor:
        count_x, count_y = self._count
        exists = (strip_x >= 0) & (strip_x < count_x) & (strip_y >= 0) & (strip_y < count_y)
        cell = (self._first_roof + strip_x * count_y + strip_y) * exists
        return self._atlas.roofs[cell] * exists


def _search_keys(coordinate: Tensor, table: Tensor) -> Tensor:
    """Integers that order by table and then by coordinate, so one search serves every city."""
    return (coordinate.clamp(-(2.0**20), 2.0**20) * 2.0**16).long() + table * 2**38
