"""`uav_navigation` in each kind of city, beside a drawn one of the same size.

    python benchmarks/cities.py [--map FILE LONGITUDE LATITUDE]...

Each `--map` adds the km² of a real city about that centre.

The time to build a city includes reading its file and `make`.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import in_turn, median_rate, print_machine, print_table

import vecmarl
from vecmarl.envs.urban import City

N_ENVS = 256
RASTER_SIDE = 2000


def play(env: Any, steps: int) -> None:
    for _ in range(steps):
        _, _, absorbing, info = env.step_all(None, env.sample_actions())
        done = absorbing | info["truncated"]
        if done.any():
            env.reset_all(done)


def speed(n_envs: int, threads: int = 1, copy: bool = False, **options: Any) -> float:
    """Env-steps/s under random actions, their sampling and the resets included."""
    torch.set_num_threads(threads)
    steps = 2 if options.get("engine") == "torch" else max(2, 5000 // n_envs)
    with vecmarl.make("urban_uav", n_envs, seed=0, copy=copy, **options) as env:
        env.reset_all()
        play(env, 10)

        def run() -> tuple[int, float]:
            began = time.perf_counter()
            play(env, steps)
            return n_envs * steps, time.perf_counter() - began

        return median_rate(run, seconds=1.0)


def rough_raster() -> np.ndarray:
    """Blocks of 40 m between streets of 10 m, with no two rows alike, so nothing compresses."""
    built = np.arange(RASTER_SIDE) % 50 < 40
    heights = np.random.default_rng(0).random((RASTER_SIDE, RASTER_SIDE), np.float32)
    return (20 + 10 * heights) * np.outer(built, built)


def plots(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Centres and heights of 300 buildings a km², with a few towers."""
    random, count = np.random.default_rng(0), round(300 * (side / 1000) ** 2)
    centres = random.uniform(-1, 1, (count, 2)) * (side / 2 - 30)
    return centres, random.lognormal(np.log(18), 0.7, count)


def polygons(side: int) -> City:
    (centres, heights), random = plots(side), np.random.default_rng(1)
    angles = (np.arange(7) / 7 + random.random((len(centres), 1))) * 2 * np.pi
    spokes = np.stack([np.cos(angles), np.sin(angles)], -1) * random.uniform(
        12, 28, (*angles.shape, 1)
    )
    return City.from_polygons(centres[:, None] + spokes, heights, (side, side, 200))


def boxes(side: int) -> City:
    centres, heights = plots(side)
    return City.from_boxes(
        np.column_stack([centres - 17, centres + 17, heights]), (side, side, 200)
    )


def measure(label: str, build: Callable[[], City]) -> list[Any]:
    began = time.perf_counter()
    city = build()
    vecmarl.make("urban_uav", city=city).close()
    seconds = time.perf_counter() - began
    drawn, own = in_turn(
        partial(speed, N_ENVS, volume_size=city.size), partial(speed, N_ENVS, city=city), rounds=3
    )
    walls = "" if city.footprints is None else len(city.footprints.walls)
    tensor_code = "" if city.footprints is None else speed(16, city=city, engine="torch")
    return [label, walls, seconds, own, own / drawn, tensor_code]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--map", nargs=3, action="append", default=[])
    cases: dict[str, Callable[[], City]] = {
        "1 km² of polygons": partial(polygons, 1000),
        "25 km² of polygons": partial(polygons, 5000),
        "1 km² of boxes that share no edges": partial(boxes, 1000),
        "1 km² of boxes on a lattice": partial(City.itu, 0.3, 300, 15, (1000, 1000, 200), 0),
        "4 km² of a rough raster, at 1 m": lambda: City.from_heights(rough_raster()),
    }
    for path, *centre in parser.parse_args().map:
        cases[Path(path).name] = partial(City.from_footprints, path, [*map(float, centre)], 1000)
    speed(1)  # which compiles
    print_machine()
    header = ["city", "walls", "seconds to build", "env-steps/s", "to drawn", "torch, at 16"]
    title = f"uav_navigation at {N_ENVS} environments on one thread, with copy=False"
    print_table(title, header, [measure(*case) for case in cases.items()])


if __name__ == "__main__":
    main()
