import numpy as np
import pytest
import shapely
from matplotlib.figure import Figure
from PIL import ImageColor

from tests.envs.urban.support import ENGINES, FIELD, SIZE, TASKS, TOWER, act, hover, make, placed
from vecmarl.envs.urban import City, picture, plots, radio


def colour_at(frame, x, y):
    """The picture of a volume of SIZE is 512 by 384, under its caption."""
    return tuple(frame[32 + round((90 - y) / 180 * 384), round((x + 120) / 240 * 512)].tolist())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_top_view_puts_everything_in_its_place(engine):
    city = City.from_boxes([[20, 30, 60, 70, 120]], SIZE)
    env = placed([[-80, -40, 30]], [[-40, 60, 1.5], [70, 80, 1.5]], city=city, engine=engine)
    act(env, (40, 0, 0))
    hover(env, 14)
    frame, blue = env.render(record=True), ImageColor.getrgb(picture.uav_colour(0))
    assert (frame.shape, frame.dtype) == ((416, 512, 3), np.uint8)
    assert colour_at(frame, 40, 50) == picture.HIGH_ROOF
    assert colour_at(frame, 40, -50) == picture.STREET
    assert colour_at(frame, -40, -40) == colour_at(frame, -60, -40) == blue
    assert colour_at(frame, -40, 60) == ImageColor.getrgb(picture.SEEN)
    assert colour_at(frame, 70, 80) == ImageColor.getrgb(picture.UNSEEN)
    assert any(colour_at(frame, x, 10) != picture.STREET for x in (-40.5, -40))
    hover(env)
    assert colour_at(env.render(record=True), -60, -40) == picture.STREET


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.slow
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


def test_the_scale_bar_is_as_long_as_it_says_and_the_legend_has_each_mark():
    frame = placed([[0, 60, 30]], city=FIELD).render(record=True)
    is_ink = np.abs(frame[32 + 384 - 9] - np.array(ImageColor.getrgb(picture.INK))).sum(1) < 100
    assert is_ink.sum() == pytest.approx(50 / 240 * 512, abs=1.5)
    legend = {tuple(pixel) for pixel in frame[16:32].reshape(-1, 3).tolist()}
    marks = (picture.uav_colour(0), picture.SEEN, picture.UNSEEN, picture.CRASH)
    assert {*map(ImageColor.getrgb, marks), picture.HIGH_ROOF} <= legend


def test_pictures_show_a_polygon_and_its_courtyard_as_they_are():
    diamond = np.array([[60, 0], [0, 60], [-60, 0], [0, -60]])
    city = City.from_polygons([[diamond, diamond / 3], diamond / 9 + 70], [120, 30], SIZE)
    env = placed([[-100, 70, 30]], city=city)
    frame = env.render(record=True)
    assert colour_at(frame, 29, -29) == colour_at(frame, -11, -11) == picture.HIGH_ROOF
    assert colour_at(frame, 31, -31) == colour_at(frame, -9, -9) == picture.STREET
    roofs = city.footprints.roofs()
    tiles = shapely.polygons(roofs[roofs[:, 0, 2] == 120, :, :2])
    assert shapely.union_all(tiles).equals(shapely.Polygon(diamond, [diamond / 3]))
    ax = Figure().add_subplot(projection="3d")
    plots.plot_3d(env, ax=ax).draw_without_rendering()
    assert len(ax.collections[0].get_paths()) == 12 + len(roofs)
    heights = plots.plot_city(city, Figure().add_subplot()).axes[0].images[0].get_array()
    assert (heights.filled(0) == 120).mean() == pytest.approx(6400 / (240 * 180), rel=0.01)
