"""Cases recorded from UrbanMARL 0.3.1 and a float64 slab test.

Those in `urbanmarl/` are what the classes and functions of `urbanmarl.models` returned for float64
inputs on a CPU under torch 2.13, where the two libraries are meant to agree: no descent, no
saturated queue, a compass bearing of zero, and UAVs of equal capacity. A link is an uplink with one
user, and its path loss is solved from its rate. A larger set in the same form, which has the
geometry too, is not shipped, and is tested where it is present.
"""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.envs.urban.support import ENGINES, make
from tests.helpers import REFERENCE_DATA
from vecmarl.envs.urban import City, computing, energy, radio

SHIPPED, LARGER = Path(__file__).with_name("urbanmarl"), REFERENCE_DATA / "urban"
needs_larger = pytest.mark.skipif(not LARGER.is_dir(), reason="the larger set is not here")
both_sets = pytest.mark.parametrize(
    "folder", [SHIPPED, pytest.param(LARGER, marks=needs_larger)], ids=["shipped", "larger"]
)
engines = pytest.mark.parametrize("engine", ENGINES)


def read(name, folder=LARGER):
    return json.loads((folder / f"{name}.json").read_text())


def tensors(case, *names):
    return [
        torch.tensor(case[name], dtype=torch.bool if name == "los" else torch.float32)
        for name in names
    ]


def band(case):
    names = {"frequency_ghz": "frequency_ghz", "bandwidth": "bandwidth_hz"}
    return {"noise_figure_db": case["noise_figure_db"], **{k: case[v] for k, v in names.items()}}


def city_of(entry):
    return City.from_boxes(entry["boxes"], entry["volume_size"])


def raster_of(entry):
    x, y, z = entry["volume_size"]
    raster = np.zeros((x, y))
    for *corners, height in entry["boxes"]:
        x0, y0, x1, y1 = (np.array(corners) + [x / 2, y / 2] * 2).astype(int)
        raster[x0:x1, y0:y1] = height
    return City.from_heights(raster, 1, z)


@needs_larger
@engines
def test_geometry(engine):
    for entry in read("geometry")["cities"]:
        start, end = torch.tensor(entry["segments"]).split(3, 1)
        for city in (city_of(entry), raster_of(entry)):
            assert city.line_of_sight(start, end, engine=engine).tolist() == entry["clear"]
        lattice = City.itu(entry["alpha"], entry["beta"], entry["gamma"], entry["volume_size"])
        assert sorted(lattice.boxes[:, :4].tolist()) == sorted(box[:4] for box in entry["boxes"])


@needs_larger
@engines
def test_lidar(engine):
    cases = read("lidar")
    lidar = {"num_lidar_beams": cases["num_beams"], "lidar_max_range": cases["max_range"]}
    for entry in cases["cities"]:
        starts = [scan["position"] for scan in entry["scans"]]
        obs, _ = make(city=city_of(entry), uav_positions=starts, engine=engine, **lidar).reset()
        expected = [scan["distance"] for scan in entry["scans"]]
        np.testing.assert_allclose(obs["lidar"] * cases["max_range"], expected, atol=1e-3)


@needs_larger
@engines
def test_navigation_steps(engine):
    """Batteries are in joules here, so of the recorded ones only the running out is compared."""
    for entry in read("uav_navigation_steps")["cities"]:
        city = city_of(entry)
        for case in entry["steps"]:
            starts = {"uav_positions": case["uavs"], "user_positions": case["users"]}
            env = make(city=city, engine=engine, battery_capacity=10_000, **starts)
            env.reset()
            saved = env.snapshot()
            saved["state.battery"][0] = 100 * torch.tensor(case["battery"])
            env.reset_all(state=saved)
            _, reward, absorbing, info = env.step(case["action"])
            np.testing.assert_allclose(info["position"], case["next_uavs"], atol=1e-3)
            np.testing.assert_allclose(reward, case["reward"], atol=1e-5)
            assert info["los"].tolist() == case["los"]
            assert info["collided"].tolist() == case["collided"]
            assert absorbing == case["terminated"]


@both_sets
def test_links(folder):
    for case in read("channel", folder)["links"]:
        uav, user, los = tensors(case, "uav", "user", "los")
        loss = radio.path_loss((uav - user).norm(), los, case["frequency_ghz"])
        noise = radio.noise_power(case["bandwidth_hz"], case["noise_figure_db"])
        rate = radio.link_rate(uav, user, los, case["tx_power_w"], **band(case))
        assert 10 * math.log10(loss) == pytest.approx(case["path_loss_db"], abs=1e-3)
        np.testing.assert_allclose([noise, rate], [case["noise_w"], case["rate_bps"]], rtol=1e-4)


@both_sets
def test_uplink(folder):
    for case in read("channel", folder)["uplink"]:
        link = tensors(case, "uavs", "users", "los")
        rate = radio.uplink_rate(*link, case["tx_power_w"], **band(case))
        np.testing.assert_allclose(rate, case["rate_bps"], rtol=1e-4)


@both_sets
def test_directional_downlink(folder):
    for case in filter(lambda case: case["bearing_zero"], read("channel", folder)["directional"]):
        uav, user, los = tensors(case, "uav", "user", "los")
        gain = radio.antenna_gain_db(radio.off_boresight(uav, user))
        rate = radio.downlink_rate(uav, user, los, case["tx_power_w"], **band(case))
        assert gain == pytest.approx(case["gain_dbi"], abs=1e-3)
        assert rate == pytest.approx(case["rate_bps"], rel=1e-4)


@both_sets
def test_propulsion(folder):
    for case in filter(lambda case: not case["descending"], read("propulsion", folder)["cases"]):
        power = energy.propulsion_power(*tensors(case, "velocity"))
        np.testing.assert_allclose(power, case["power_w"], rtol=1e-4, atol=0.01)


@both_sets
def test_queue(folder):
    for case in read("queue", folder)["cases"]:
        queue = computing.mmc_queue(*tensors(case, "arrival_rate", "service_rate"), case["cores"])
        expected = [case[name] for name in queue._fields[:4]]
        np.testing.assert_allclose(torch.stack(queue[:4]), expected, rtol=1e-3, atol=1e-6)


@both_sets
def test_assignment_when_all_links_are_clear(folder):
    for case in read("assignment", folder)["cases"]:
        uavs, users, load = tensors(case, "uavs", "users", "utilization")
        clear = torch.ones(len(uavs), len(users), dtype=torch.bool)
        assigned = computing.assign_users(uavs, users, clear, load, case["distance_weight"])
        assert assigned.tolist() == case["assigned"]
