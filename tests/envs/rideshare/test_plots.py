import itertools

import pytest
from matplotlib.figure import Figure

import vecmarl
from tests.helpers import play
from vecmarl.envs.rideshare import plots, policies
from vecmarl.wrappers import EpisodeStatistics


@pytest.mark.parametrize("side", [3, 10, 80])
@pytest.mark.parametrize("steps", [0, 20])
def test_twenty_drivers_from_one_cell_have_their_own_colours_and_legible_numbers(side, steps):
    grid = {"grid_height": side, "grid_width": side, "start_positions": [[0, 0]] * 20}
    env = EpisodeStatistics(vecmarl.make("rideshare", 2, 0, n_passengers=200, **grid))
    obs = play(env, steps, policies.pooling)[-1][0]
    ax = Figure(figsize=(7.5, 7.5)).add_subplot()
    plots.plot_state(env, 1, ax).draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == [str(number + 1) for number in range(20)]
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert len({tuple(colour) for colour in ax.collections[-1].get_facecolors()}) == 20
    cells = [tie[0][::-1].tolist() for tie in ax.collections[0].get_segments()]
    assert cells == obs["self"][1, :, :2].tolist()
