import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import ImageColor

from tests.envs.urban.support import ENGINES, FIELD, SIZE, TASKS, TOWER, act, hover, make, placed
from vecmarl.envs.urban import City, plots, radio, scene


def colour_at(frame, x, y):
    """The picture of a volume of SIZE is 512 by 384, under its caption."""
    return tuple(frame[32 + round((90 - y) / 180 * 384), round((x + 120) / 240 * 512)].tolist())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_top_view_puts_everything_in_its_place(engine):
    city = City.from_boxes([[20, 30, 60, 70, 120]], SIZE)
    env = placed([[-80, -40, 30]], [[-40, 60, 1.5], [70, 80, 1.5]], city=city, engine=engine)
    act(env, (40, 0, 0))
    hover(env, 14)
    frame, blue = env.render(record=True), ImageColor.getrgb(scene.uav_colour(0))
    assert (frame.shape, frame.dtype) == ((416, 512, 3), np.uint8)
    assert colour_at(frame, 40, 50) == scene.HIGH_ROOF
    assert colour_at(frame, 40, -50) == scene.STREET
    assert colour_at(frame, -40, -40) == colour_at(frame, -60, -40) == blue
    assert colour_at(frame, -40, 60) == ImageColor.getrgb(scene.SEEN)
    assert colour_at(frame, 70, 80) == ImageColor.getrgb(scene.UNSEEN)
    assert any(colour_at(frame, x, 10) != scene.STREET for x in (-40.5, -40))
    hover(env)
    assert colour_at(env.render(record=True), -60, -40) == scene.STREET


@pytest.mark.parametrize("name", TASKS)
def test_every_scenario_draws_each_row_from_above_and_in_3d(name):
    env = make(3, scenario=name, volume_size=SIZE, n_users=5)
    env.reset_all()
    hover(env)
    frames = env.render_all([True, False, True], record=True)
    assert len(frames) == 2
    assert (frames[0] != frames[1]).mean() > 0.1
    ax = Figure().add_subplot(projection="3d")
    plots.plot_3d(env, 2, ax).draw_without_rendering()
    assert len(ax.collections[0].get_paths()) == 5 * len(env.city(2).boxes)


def test_an_empty_city_and_a_detailed_one_draw_in_3d():
    rough = np.random.default_rng(0).random((200, 200)) * (np.arange(200) % 2)
    for city in (FIELD, City.from_heights(rough)):
        ax = Figure().add_subplot(projection="3d")
        plots.plot_3d(make(city=city, n_users=1), ax=ax).draw_without_rendering()
        assert len(ax.lines) == 3


def test_the_maps_show_their_values_with_x_across():
    left, right = Figure().subplots(1, 2)
    plots.plot_city(City.from_boxes([[0, -90, 120, 0, 33]], SIZE), left)
    heights = left.images[0].get_array()
    assert heights[0, -1] == 33
    assert heights.mask[-1, 0]
    plots.plot_radio_map(TOWER, [[-60, 0, 30]], right, resolution=9)
    sinr = radio.sinr_map(TOWER, [[-60, 0, 30]], resolution=9).numpy()
    np.testing.assert_array_equal(right.images[0].get_array().filled(np.nan), sinr.T)
